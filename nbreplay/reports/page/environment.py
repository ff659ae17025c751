"""The templates, with the filters that they use."""

import re

import jinja2

from nbreplay.reports.page.looks import Look
from nbreplay.reports.result import Figures, group_name, percent, verdict
from nbreplay.tables import printable

_LONGEST_TEXT = 2000


def template_environment(looks: dict[str, Look]) -> jinja2.Environment:
    names = re.compile("|".join(map(re.escape, sorted(looks, key=len, reverse=True))))

    def prose(text: str) -> str:
        """With each policy under its short label."""
        return printable(names.sub(lambda found: looks[found[0]].label, text)[:_LONGEST_TEXT])

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(Figures=Figures, verdict_of=verdict)
    environment.filters.update(
        percent=percent,
        prose=prose,
        count=lambda value: "-" if value is None else f"{value:,.0f}",
        name=lambda value: printable(group_name(value)[:_LONGEST_TEXT]),
        of=lambda frame, policy: frame.filter(policy=policy).to_dicts(),
    )
    return environment
