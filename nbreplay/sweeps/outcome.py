"""What a sweep found. The fields are the keys of `sweep --format json`."""

from dataclasses import asdict, dataclass
from typing import Any

import polars as pl

from nbreplay.charts import Chart
from nbreplay.errors import require_choice
from nbreplay.replay.results.result import Result, warning_lines
from nbreplay.replay.results.text.frames import interval_columns
from nbreplay.replay.results.text.numbers import figure, number_format, widths
from nbreplay.sweeps.plot import panels
from nbreplay.sweeps.point import Point
from nbreplay.tables import Printable, Section, Table, distinct_names

_SHOWN = 30

STARVED = "Replay starves this sweep"


@dataclass(frozen=True, repr=False)
class Sweep(Printable):
    """The result of `sweep`: a ranking of settings, and the winner's value on other rows.

    Attributes:
        ranking: the best first, on the rows that choose.
        winner: the first of them, on the rows that judge; None where there are none.
        choosing, judging: the two evaluations in full.
    """

    ranking: list[Point]
    winner: Point | None
    choosing: Result
    judging: Result | None

    def to_dict(self) -> dict[str, Any]:
        """All of the result, as `--format json` prints it."""
        return asdict(self)

    def to_frame(self) -> pl.DataFrame:
        """A row for each setting, the best first, with a column for each parameter of the grid."""
        points = self.ranking
        frame = pl.DataFrame(
            [
                pl.Series("policy", [each.policy for each in points]),
                *interval_columns("value", points),
                pl.Series("accepted", [each.accepted for each in points]),
            ]
        )
        columns = {key: _typed([each.grid[key] for each in points]) for key in points[0].grid}
        for name in _figures(self):
            figures = [each.diagnostics.get(name) for each in points]
            columns.setdefault(name, pl.Series(figures, dtype=pl.Float64))
        names = distinct_names(list(columns), frame.columns)
        return frame.with_columns(each.alias(names[name]) for name, each in columns.items())

    def plot(self, versus: str | None = None) -> Chart:
        """The value against each parameter, or against a figure that the sweep has measured."""
        if versus is not None:
            require_choice("figure", versus, _figures(self))
        order = [each.policy for each in self.choosing.results]
        return Chart(panels(self.ranking, order, versus))

    def _sections(self) -> list[Section]:
        return sweep_sections(self)

    def _warnings(self) -> list[str]:
        return sweep_warnings(self)


def _typed(texts: list[str]) -> pl.Series:
    """A parameter's values, as numbers if they all are."""
    numbers = pl.Series(texts).cast(pl.Float64, strict=False)
    return pl.Series(texts) if numbers.has_nulls() else numbers


def sweep_warnings(found: Sweep) -> list[str]:
    results = filter(None, (found.choosing, found.judging))
    return list(dict.fromkeys(line for each in results for line in warning_lines(each)))


def sweep_csv(found: Sweep) -> str:
    keys, figures = list(found.ranking[0].grid), _figures(found)
    points = [("choosing", each) for each in found.ranking]
    points += [("judging", found.winner)] if found.winner else []
    rows = []
    for part, p in points:
        result = part, p.policy, p.value, p.low, p.high, p.accepted
        rows.append((*result, *p.grid.values(), *map(p.diagnostics.get, figures)))
    header = ("rows", "policy", "value", "low", "high", "accepted", *keys, *figures)
    return Table(header, rows).csv()


def sweep_sections(found: Sweep) -> list[Section]:
    number = number_format(widths(each.headline for each in found.choosing.results))
    log, figures, best = found.choosing.log, _figures(found), found.ranking[0]

    def interval(of: Any) -> str:
        return "-" if of.low is None else f"{number(of.low)} to {number(of.high)}"

    rows = []
    for rank, p in enumerate(found.ranking[:_SHOWN], 1):
        own = (figure(p.diagnostics[k]) if k in p.diagnostics else "-" for k in figures)
        rows.append((rank, p.policy, number(p.value), interval(p), f"{p.accepted:,}", *own))
    header = ("rank", "policy", "value", "95% interval", "accepted", *figures)
    sections: list[Section] = [
        f"{log.name}: ranked on {log.rows:,} rows, where the logging policy earned "
        f"{number(log.mean_reward)}.",
        Table(header, rows, (0, *range(2, len(header)))),
    ]
    if len(found.ranking) > _SHOWN:
        sections.append(f"--format csv has all {len(found.ranking):,}.")
    close = [p for p in found.ranking[1:] if None not in (p.high, best.low) and p.high >= best.low]  # type: ignore[operator]
    if close:
        sections.append(f"The first's interval overlaps those of {len(close):,} of the others.")
    if found.winner and found.judging:
        sections.append(
            f"The winner{_of_few_rounds(found)}, {best.policy}, earned "
            f"{number(found.winner.value)} ({interval(found.winner)}) on "
            f"{found.judging.log.rows:,} rows that did not choose it, where the logging policy "
            f"earned {number(found.judging.log.mean_reward)}. Quote that: the best of many "
            "estimates is too high."
        )
        sections += [
            f"Against {each.against} there: {number(each.difference)} ({interval(each)}), "
            f"{each.verdict}."
            for each in found.judging.comparisons
        ]
    elif best.value is not None:
        sections.append("No rows were kept to judge the first, so its value leans high.")
    return [*sections, *found.choosing.notes]


def _figures(found: Sweep) -> list[str]:
    return list(dict.fromkeys(name for each in found.ranking for name in each.diagnostics))


def _of_few_rounds(found: Sweep) -> str:
    is_starved = any(text.startswith(STARVED) for text in found.choosing.log.warnings)
    return (
        f" over a learner's first {found.ranking[0].accepted:,} rounds only" if is_starved else ""
    )
