"""What `frontier` found. The fields are the keys of its JSON."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import polars as pl

from nbreplay.charts import Chart
from nbreplay.estimators.intervals import Estimate
from nbreplay.replay.guardrails import BROKEN, HOLDS
from nbreplay.replay.results.result import Result, warning_lines
from nbreplay.replay.results.text.frames import interval_columns
from nbreplay.replay.results.text.numbers import NONE, interval_text, number_format, widths
from nbreplay.routing.plot import chart_of
from nbreplay.routing.point import SINGLE, Point
from nbreplay.tables import Printable, Section, Table


@dataclass(frozen=True, repr=False)
class Frontier(Printable):
    """The result of `frontier`: quality against cost, and the cheapest router that is good enough.

    Attributes:
        points: on the rows that chose.
        chosen, best: the cheapest point that was shown there to be `within` this share of the best
            single action, and that action. Both are measured on the rows that judge.
        verdict: whether it is so on those rows: "holds", "broken" or "undecided".
        mixture_cost: there, that of the cheapest random mixture that is as good as `chosen`.
        file: where the chosen router was written, if it was.
        evaluation: all figures of the rows that judge.
    """

    within: float
    training_rows: int
    choosing_rows: int
    judging_rows: int
    points: list[Point]
    chosen: Point
    best: Point
    verdict: str
    mixture_cost: float | None
    file: str | None
    notes: list[str]
    evaluation: Result

    _width = 120

    def to_dict(self) -> dict[str, Any]:
        """All of the result, as `--format json` prints it."""
        return asdict(self)

    def to_frame(self) -> pl.DataFrame:
        """A row for each point. `rows` says which rows measured it: "choosing" or "judging"."""
        points = [*self.points, self.chosen, self.best]
        columns = [
            pl.Series("rows", ["choosing"] * len(self.points) + ["judging"] * 2),
            pl.Series("policy", [each.policy for each in points]),
            pl.Series("kind", [each.kind for each in points]),
            pl.Series("price", [each.price for each in points], pl.Float64),
        ]
        for name in ("quality", "cost", "difference"):
            columns += interval_columns(name, [getattr(each, name) for each in points])
        return pl.DataFrame(columns)

    def plot(self) -> Chart:
        """Quality against cost, with a ring around the chosen point."""
        return Chart([chart_of(self.points, self.chosen)])

    def _sections(self) -> list[Section]:
        judged, tried = tables(self)
        return [answer(self), about_judging(self), judged, about_choosing(self), tried, *self.notes]

    def _warnings(self) -> list[str]:
        return warning_lines(self.evaluation)


def answer(found: Frontier) -> str:
    chosen, best, margin = found.chosen, found.best, f"{100 * found.within:g}%"
    if chosen.label == best.label:
        return (
            f"Nothing cheaper is shown to be within {margin} of {best.label}. Keep that, allow a "
            "larger --within, or use more rows."
        )
    saving = ""
    if chosen.cost.value is not None and best.cost.value:
        change = chosen.cost.value / best.cost.value - 1
        saving = f" It costs {abs(change):.0%} {'more' if change > 0 else 'less'}."
    if found.verdict == HOLDS:
        return f"Use {chosen.label}: it is within {margin} of {best.label}.{saving}"
    if found.verdict == BROKEN:
        return (
            f"Keep {best.label}. The cheapest that seemed within {margin} of it, {chosen.label}, "
            "is not so on the held-out rows."
        )
    return (
        f"Undecided: {chosen.label} is the cheapest that seemed within {margin} of {best.label}, "
        f"and the held-out rows neither confirm nor refute that.{saving}"
    )


def about_judging(found: Frontier) -> str:
    text = f"These figures are from {found.judging_rows:,} rows that had no part in the choice."
    if found.mixture_cost is None or found.chosen.kind == SINGLE:
        return text
    return f"{text} A random mixture of the same quality would cost {found.mixture_cost:.3g}."


def about_choosing(found: Frontier) -> str:
    return (
        f"The frontier is from {found.choosing_rows:,} other rows, and the routers learned from "
        f"{found.training_rows:,} more. The price is the reward that one unit of cost is worth. "
        "A row with two actions is an even random mixture of them."
    )


def tables(found: Frontier) -> tuple[Table, Table]:
    """Of the rows that judge, and of those that chose."""
    quality = number_format(widths(each.quality for each in found.points))
    dearest = max(abs(each.cost.value or 0) for each in found.points)
    cost = number_format([dearest / 50])

    def cells(number: Callable[[float | None], str], of: Estimate) -> tuple[str, str]:
        return number(of.value), interval_text(number, of)

    def row(point: Point) -> tuple[str, ...]:
        price = NONE if point.price is None else f"{point.price:g}"
        figures = *cells(quality, point.quality), *cells(cost, point.cost)
        return point.policy, price, *figures, interval_text(quality, point.difference)

    header = "policy", "price", "quality", "95% interval", "cost", "95% interval", "less the best"
    judged = {each.label: each for each in (found.chosen, found.best)}.values()
    first, second = (Table(header, list(map(row, e)), range(1, 7)) for e in (judged, found.points))
    return first, second
