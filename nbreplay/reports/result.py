"""A report, and how people read it."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import msgspec
import polars as pl

from nbreplay.replay.results.advice import Advice
from nbreplay.replay.results.text.numbers import number_format
from nbreplay.tables import Printable, Section, Table

Row = dict[str, Any]
Columns = dict[str, Callable[[Row], str]]
_NONE = "-"
_MOST_SHOWN = 200


@dataclass(frozen=True, repr=False)
class Report(Printable):
    """The result of `report`: regret by group, and advice. docs/sql.md explains the columns.

    Attributes:
        by: the name of the groups' column.
        against: what the regret, or the loss, is measured against.
        measure: the name of its column: "regret", or "loss" for the harm that a switch would do.
        groups: a row per policy and group, the worst first.
        summary: a row per policy, with its number of groups and of flagged ones, and the gap.
        advice: which policy to ship, and whom each would hurt.
        metric: what the groups' figures are of; None for the reward.
    """

    by: str
    against: str
    measure: str
    exact: bool
    groups: pl.DataFrame
    summary: pl.DataFrame
    notes: list[str]
    advice: Advice | None = None
    metric: str | None = None

    _width = 120

    def to_dict(self) -> dict[str, Any]:
        plain = {
            name: getattr(self, name) for name in ("by", "against", "measure", "exact", "metric")
        }
        tables = {
            name: msgspec.json.decode(getattr(self, name).write_json())
            for name in ("summary", "groups")
        }
        return plain | tables | {"notes": self.notes, "advice": self.advice and asdict(self.advice)}

    def _sections(self) -> list[Section]:
        return [*(self.advice.reasons if self.advice else ()), *report_sections(self)]


class Figures:
    """A format for a report's numbers, with as many decimals as its narrowest interval deserves."""

    def __init__(self, report: Report) -> None:
        tables = [table for table in (report.summary, report.groups) if "low" in table]
        widths = [w for table in tables for w in (table["high"] - table["low"]).head(1000) if w]
        if "shrunk" in report.groups:
            widths += [abs(value) / 5 for value in report.groups["shrunk"].head(1) if value]
        self.number = number_format(widths)

    def span(self, row: Row, prefix: str = "") -> str:
        low, high = row[f"{prefix}low"], row[f"{prefix}high"]
        return _NONE if low is None else f"{self.number(low)} to {self.number(high)}"


def percent(share: float | None) -> str:
    return _NONE if share is None else f"{share:.1%}"


def group_name(value: object) -> str:
    return "(none)" if value is None else str(value)


def verdict(row: Row, measure: str) -> str:
    if row[measure] is None:
        return "no support"
    if row.get("weights_off"):
        return "biased"
    return ("hurt" if measure == "loss" else "worse") if row["flagged"] else ""


def report_sections(report: Report) -> list[Section]:
    figures, measure = Figures(report), report.measure
    groups = report.groups.filter(pl.int_range(pl.len()).over("policy") < _MOST_SHOWN)
    what = measure.capitalize() + (f" in {report.metric}" if report.metric else "")
    sections: list[Section] = [f"{what} by {report.by}, against {report.against}."]
    sections += [_table(report.summary, _summary_columns(report, figures))]
    sections += [_table(groups, _group_columns(report, figures), words=(0, 1))]
    if groups.height < report.summary["groups"].sum():
        sections.append("Only each policy's worst groups are shown. --top N shows more.")
    return [*sections, *report.notes]


def _summary_columns(report: Report, figures: Figures) -> Columns:
    known, number = report.summary.columns, figures.number
    columns: Columns = {"policy": lambda row: row["policy"]}
    if report.measure in known:
        columns[report.measure] = lambda row: number(row[report.measure])
        columns["95% interval"] = figures.span
        columns["explored"] = lambda row: percent(row["explored"])
    columns["flagged"] = lambda row: f"{row['flagged']:,} of {row['groups']:,}"
    if "gap" in known:
        columns["gap, worst to best"] = lambda row: (
            _NONE if row["gap"] is None else f"{number(row['gap'])} ({figures.span(row, 'gap_')})"
        )
    if "gini" in known:
        columns["coverage (logger)"] = lambda row: (
            f"{percent(row['coverage'])} ({percent(row['logged_coverage'])})"
        )
        columns["Gini (logger)"] = lambda row: f"{row['gini']:.2f} ({row['logged_gini']:.2f})"
    return columns


def _group_columns(report: Report, figures: Figures) -> Columns:
    known, number = set(report.groups.columns) - {report.by}, figures.number
    columns: Columns = {
        "policy": lambda row: row["policy"],
        f"{report.by} ": lambda row: group_name(row[report.by]),
    }
    optional: dict[str, Columns] = {
        "start": {"from": lambda row: group_name(row["start"])},
        "cluster": {"cluster": lambda row: group_name(row["cluster"])},
        "rows": {"rows": lambda row: f"{row['rows']:,}"},
        "shrunk": {"shrunk": lambda row: number(row["shrunk"])},
        report.measure: {report.measure: lambda row: number(row[report.measure])},
        "low": {"95% interval": figures.span},
        "detectable": {"detectable": lambda row: number(row["detectable"])},
        "share": {
            "shown": lambda row: percent(row["share"]),
            "by the logger": lambda row: percent(row["logged_share"]),
        },
        "cumulative": {
            "rounds": lambda row: f"{row['rounds']:,.0f}",
            "cumulative": lambda row: _figure(row["cumulative"], ",.1f"),
            "explored": lambda row: percent(row["explored"]),
            "bonus": lambda row: _figure(row["bonus"], ".3g"),
        },
    }
    if report.measure != "loss":
        del optional["detectable"]
    for needed, more in optional.items():
        if needed in known:
            columns |= more
    return columns | {"": lambda row: verdict(row, report.measure)}


def _figure(value: float | None, form: str) -> str:
    return _NONE if value is None else format(value, form)


def _table(frame: pl.DataFrame, columns: Columns, words: tuple[int, ...] = (0,)) -> Table:
    rows = [[cell(row) for cell in columns.values()] for row in frame.iter_rows(named=True)]
    right = [place for place, name in enumerate(columns) if name and place not in words]
    return Table([name.strip() for name in columns], rows, right)
