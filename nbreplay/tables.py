"""Rows of values as a table in each output format. Users' text stays text in all of them."""

import csv
import html
import io
import re
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

FORMATS = ("table", "json", "csv", "markdown")
FORMULA = r"^([=+\-@\t\r])"
"""How a cell starts that a spreadsheet would run."""


@dataclass(frozen=True)
class Table:
    """Rows under a header. `right` holds the columns that are aligned to the right."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    right: Sequence[int] = ()

    def text(self, width: int = 10_000) -> str:
        from rich import box
        from rich.console import Console
        from rich.table import Table as RichTable
        from rich.text import Text

        table = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for place, name in enumerate(self.header):
            right = place in self.right
            table.add_column(
                Text(printable(name)), justify="right" if right else "left", overflow="fold"
            )
        for row in self.rows:
            table.add_row(*(Text(printable(cell)) for cell in row))
        console = Console(
            file=(out := io.StringIO()), width=width, force_jupyter=False, color_system=None
        )
        console.print(table)
        return "\n".join(line.rstrip() for line in out.getvalue().splitlines())

    def csv(self) -> str:
        """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
        out = io.StringIO()
        csv.writer(out, lineterminator="\n").writerows(
            [re.sub(FORMULA, r"'\1", c) if isinstance(c, str) else c for c in row]
            for row in (self.header, *self.rows)
        )
        return out.getvalue().removesuffix("\n")

    def markdown(self) -> str:
        rule = ["--:" if place in self.right else "---" for place in range(len(self.header))]
        header, *rows = ([markdown_text(c) for c in row] for row in (self.header, *self.rows))
        return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))

    def html(self) -> str:
        def line(tag: str, cells: Sequence[object]) -> str:
            return (
                "<tr>" + "".join(f"<{tag}>{html.escape(str(c))}</{tag}>" for c in cells) + "</tr>"
            )

        return (
            f"<table>{line('th', self.header)}{''.join(line('td', r) for r in self.rows)}</table>"
        )


Section = str | Table
"""A paragraph or a table."""


def render_sections(sections: Sequence[Section], form: str, width: int = 10_000) -> str:
    """As a "table" for a terminal, as "markdown", or as "html"."""

    def render(section: Section) -> str:
        if isinstance(section, Table):
            return section.text(width) if form == "table" else str(getattr(section, form)())
        if form == "table":
            text = printable(section)
            return textwrap.fill(text, width, break_long_words=False, break_on_hyphens=False)
        return markdown_text(section) if form == "markdown" else f"<p>{html.escape(section)}</p>"

    return ("" if form == "html" else "\n\n").join(map(render, sections))


class Printable(ABC):
    """A result that prints as tables, in a terminal and in a notebook."""

    _width = 100

    @abstractmethod
    def _sections(self) -> list[Section]: ...

    def _warnings(self) -> list[str]:
        return []

    def __repr__(self) -> str:
        text = render_sections(self._sections(), "table", self._width)
        return "\n\n".join(filter(None, [text, "\n".join(self._warnings())]))

    def _repr_html_(self) -> str:
        return render_sections([*self._sections(), *self._warnings()], "html")


def distinct_names(names: Sequence[str], taken: Sequence[str]) -> dict[str, str]:
    """Names that SQL can tell apart, which ignores letter case. A clash gains an underscore."""
    used, found = {"", *taken}, {}
    for name in names:
        new = printable(name)
        while new.lower() in used:
            new += "_"
        used.add(new.lower())
        found[name] = new
    return found


def markdown_text(cell: object) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", printable(cell))


def printable(cell: object) -> str:
    """Control characters are spelled out, so that no id can steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(cell))
