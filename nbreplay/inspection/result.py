"""What `inspect` found. The fields are the keys of `inspect --format json`."""

import html
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

from nbreplay.estimators.intervals import Estimate
from nbreplay.estimators.slates.position_bias import bias_text
from nbreplay.inspection.check import Finding
from nbreplay.inspection.loggers import LoggerSummary
from nbreplay.inspection.slates import Assumption
from nbreplay.tables import Table

KERNEL_ROWS = 500


@dataclass(frozen=True)
class Column:
    """A column, whose `role` is one of the schema, "feature", or None where it is not used."""

    name: str
    type: str
    role: str | None


@dataclass(frozen=True, repr=False)
class Inspection:
    """What `inspect` found. The numbers that take propensities are None where the log has none.

    Attributes:
        effective_dimension: of the neural tangent kernel on 500 contexts; None without features.
        accepted_rows: how many replay will accept, on average.
        rows_needed: to tell a policy with this `lift` from the logger, four times in five.
        position_bias: how much each slot is looked at, where the log shows it.
        assumptions: on a log of slates, from the one that assumes most to the one that assumes
            least.
        loggers: each one's own figures, where the log names them.
        continuous: the lowest and the highest action, where an action is a number.
    """

    name: str
    rows: int
    actions: int
    users: int | None
    slots: int
    mean_reward: float
    columns: list[Column]
    findings: list[Finding]
    lift: float
    effective_dimension: float | None
    smallest_propensity: float | None
    accepted_rows: int | None
    rows_needed: int | None
    more_rows_needed: int | None
    position_bias: list[Estimate] | None = None
    assumptions: list[Assumption] = field(default_factory=list)
    loggers: list[LoggerSummary] = field(default_factory=list)
    continuous: list[float] | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        return self._render(lambda table: table.text(100))

    def _repr_html_(self) -> str:
        return self._render(Table.html, html.escape)

    def _findings(self) -> Table:
        return Table(("check", "finding"), [(each.check, each.message) for each in self.findings])

    def _render(self, table: Callable[[Table], str], text: Callable[[str], str] = str) -> str:
        by_role: dict[str, list[str]] = {}
        for column in self.columns:
            by_role.setdefault(column.role or "not used", []).append(column.name)
        roles = [
            (role, ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else ""))
            for role, names in by_role.items()
        ]
        facts = [
            ("rows", f"{self.rows:,}"),
            (
                "actions",
                " to ".join(f"{end:g}" for end in self.continuous or ()) or f"{self.actions:,}",
            ),
            *([("users", f"{self.users:,}")] if self.users else []),
            *([("slots", f"{self.slots:,}")] if self.slots > 1 else []),
            ("mean reward", f"{self.mean_reward:.4g}"),
        ]
        if self.effective_dimension:
            of = f"effective dimension of {min(self.rows, KERNEL_ROWS)} contexts"
            facts.append((of, f"{self.effective_dimension:.1f}"))
        if self.smallest_propensity:
            facts.append(("smallest propensity", f"{self.smallest_propensity:.3g}"))
        if self.accepted_rows is not None:
            facts.append(("rows that replay will accept", f"about {self.accepted_rows:,}"))
        if self.rows_needed:
            short = self.more_rows_needed
            more = f"{_roughly(short)} more" if short else "it has enough"
            facts.append(
                (
                    f"rows to detect a lift of {100 * self.lift:.3g}%",
                    f"about {_roughly(self.rows_needed)}: {more}",
                )
            )
        if self.position_bias:
            facts.append(("position bias, from the top", bias_text(self.position_bias)))
        tables = [Table((self.name, ""), facts), Table(("role", "columns"), roles)]
        if self.assumptions:
            supported = [
                (
                    ", ".join(e.estimators),
                    e.assumption,
                    f"needs {e.lacks}" if e.lacks else "can run",
                )
                for e in self.assumptions
            ]
            tables.append(Table(("estimator", "assumes", "on this log"), supported))
        if self.loggers:
            tables.append(_loggers_table(self.loggers))
        verdict = table(self._findings()) if self.findings else text("No check found a fault.")
        return "\n\n".join([*map(table, tables), verdict])


def _loggers_table(loggers: list[LoggerSummary]) -> Table:
    rows = [
        (
            str(each.name),
            f"{each.rows:,}",
            f"{each.mean_reward:.4g}",
            f"{each.smallest_propensity:.3g}" if each.smallest_propensity else "",
            f"{each.first} to {each.last}" if each.first else "",
        )
        for each in loggers
    ]
    return Table(
        ("logger", "rows", "mean reward", "smallest propensity", "period"), rows, (1, 2, 3)
    )


def _roughly(count: int) -> str:
    return f"{round(count, 2 - len(str(count))):,}"
