"""What `plan` found, and how people read it. Its fields are the keys of the JSON."""

from dataclasses import asdict, dataclass
from typing import Any

import polars as pl

from nbreplay.charts import Chart, bars_panel
from nbreplay.replay.results.text.numbers import NONE
from nbreplay.tables import Printable, Section, Table

MONITORING = 4
"""How many times the rows a confidence sequence takes. Simulations needed 2.6 to 4 times."""


@dataclass(frozen=True)
class Design:
    """One way to log, with what it takes and what it costs.

    Attributes:
        kind: "logger", "epsilon-greedy", "ab-test" or "mixture".
        shares: of the traffic, by policy. Today's logger has none.
        rows, days: until every policy can be told from the baseline. None if one never can.
        rows_by_policy: the same for each one.
        cost, worst_cost: the share of the baseline's reward that it gives up, by the policies'
            estimates and by their lower limits. It is under 0 for a gain.
        reward_given_up: over all of its rows, by the estimates.
        max_weight: what no policy's weight can pass under it, for `monitor`.
    """

    name: str
    kind: str
    shares: dict[str, float]
    rows: int | None
    days: float | None
    rows_by_policy: dict[str, int | None]
    cost: float | None
    worst_cost: float
    reward_given_up: float | None
    max_weight: float | None


@dataclass(frozen=True, repr=False)
class Plan(Printable):
    """The result of `plan`: the traffic that it takes to detect a lift, under several designs.

    Attributes:
        effect: the `lift` times the `baseline_value`.
        file: that of the mixture, if it was written.
    """

    baseline: str
    baseline_value: float
    policies: list[str]
    lift: float
    effect: float
    budget: float | None
    rows_per_day: float | None
    designs: list[Design]
    file: str | None
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        """All of the result, as `--format json` prints it."""
        return asdict(self)

    def to_frame(self) -> pl.DataFrame:
        """A row for each `design` and `policy`. `all_rows` and `days` are for all the policies."""
        rows = [
            (each.name, policy, count, each.rows, each.days, each.cost, each.worst_cost)
            for each in self.designs
            for policy, count in each.rows_by_policy.items()
        ]
        schema: dict[str, Any] = {"design": str, "policy": str, "rows": int, "all_rows": int}
        schema |= {"days": float, "cost": float, "worst_cost": float}
        return pl.DataFrame(rows, schema, orient="row")

    def plot(self) -> Chart:
        """The rows that each design takes."""
        frame = self.to_frame().unique("design", maintain_order=True)
        title = f"rows that show a lift of {100 * self.lift:g}%"
        return Chart([bars_panel(frame.select(label="design", value="all_rows"), title, "never")])

    def _sections(self) -> list[Section]:
        opening = (
            f"The rows that show a lift of {100 * self.lift:g}% over {self.baseline}, which is "
            f"{self.effect:.3g} a row, four times in five. They are for one look at the end. With "
            f"`monitor` it can take {MONITORING} times as many."
        )
        header = ("design", "rows", "days", "reward given up", "at worst", "in all")
        sections: list[Section] = [
            opening,
            Table(header, list(map(_row, self.designs)), range(1, 6)),
        ]
        if len(self.policies) > 1:
            rows = [(e.name, *map(_count, e.rows_by_policy.values())) for e in self.designs]
            header_by_policy = ("rows for each", *self.policies)
            sections.append(Table(header_by_policy, rows, range(1, len(header_by_policy))))
        sections += [self._about_mixture(each) for each in self.designs if each.kind == "mixture"]
        if self.rows_per_day is None:
            sections.append("The log has no dates. For the days, give --rows-per-day.")
        if self.budget is None:
            sections.append("For the best mixture of these policies, give a --budget such as 0.03.")
        return sections

    def _about_mixture(self, mixture: Design) -> str:
        shares = ", ".join(f"{share:.1%} {name}" for name, share in mixture.shares.items())
        serving = (
            f"Serve it with load_policy({self.file!r})."
            if self.file
            else "Log the mixture's probability of an action, and not that of one policy."
        )
        return (
            f"The mixture is {shares}. {serving} To monitor its log, say --max-weight "
            f"{mixture.max_weight:g}."
        )

    def _warnings(self) -> list[str]:
        return [f"warning: {text}" for text in self.warnings]


def _count(rows: int | None) -> str:
    return "never" if rows is None else f"{rows:,}"


def _row(design: Design) -> tuple[str, ...]:
    days = NONE if design.days is None else f"{design.days:,.{int(design.days < 10)}f}"
    cost = NONE if design.cost is None else f"{design.cost:.1%}"
    total = (
        NONE
        if design.reward_given_up is None
        else f"{float(f'{design.reward_given_up:.2g}'):,.10g}"
    )
    return design.name, _count(design.rows), days, cost, f"{design.worst_cost:.1%}", total
