"""`monitor --html`: the sequences over time, on one self-contained page."""

from collections.abc import Mapping, Sequence

from markupsafe import Markup

from nbreplay.estimators.intervals import Estimate
from nbreplay.monitoring.result import (
    Monitored,
    about_rows,
    all_warnings,
    answers,
    history_frame,
    tables,
)
from nbreplay.reports.page import plots
from nbreplay.reports.page.environment import template_environment
from nbreplay.reports.page.looks import Look, looks_of


def page_of(found: Monitored) -> str:
    looks = looks_of([each.policy for each in found.results] or [found.reference])
    values = [(look.rows, look.values) for look in found.history]
    differences = [(look.rows, look.differences) for look in found.history]
    return (
        template_environment(looks)
        .get_template("monitor.html")
        .render(
            found=found,
            answers=answers(found),
            about_rows=about_rows(found),
            tables=list(tables(found)),
            warnings=all_warnings(found),
            looks=looks,
            values=_chart(values, looks, "reward per row", None),
            differences=_chart(differences, looks, "gain per row", 0.0),
        )
    )


def _chart(
    history: Sequence[tuple[int, Mapping[str, Estimate]]],
    looks: Mapping[str, Look],
    title: str,
    level: float | None,
) -> Markup | None:
    if len(history) < 2:
        return None
    frame = history_frame(history)
    axes = ("rows", "rows so far"), ("value", title)
    return plots.curves(frame, looks, *axes, band=("low", "high"), level=level, from_zero=False)
