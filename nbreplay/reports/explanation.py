"""`explain`: what each policy made of one row's candidates."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import polars as pl

from nbreplay.arrays import Floats
from nbreplay.errors import require, require_choice
from nbreplay.reports.database import opened
from nbreplay.storage.arguments import plain_arguments
from nbreplay.storage.paths import PathLike
from nbreplay.tables import Printable, Section, Table

_DRAWN_VALUES = 1 << 23
_HOW = {
    "greedy": "It plays the greatest estimate plus bonus.",
    "gaussian": "It plays the greatest of random scores, whose deviation is the bonus.",
    "correlated": "It plays the greatest of correlated random scores, whose deviation is the "
    "bonus. The probabilities are the shares of 32 draws.",
    "beta": "It plays the greatest of draws from Beta distributions, whose deviation is the bonus. "
    "The probabilities are the shares of 16 draws.",
    "probabilities": "It gives its probabilities directly.",
}


@dataclass(frozen=True)
class ExplainedChoice:
    """What one policy made of a row.

    Attributes:
        chosen: the action that it drew; None where it draws none, or wants one not on offer.
        actions: each kept candidate's `action`, `estimate`, `bonus` and `probability`.
    """

    policy: str
    chosen: Any
    accepted: bool
    explored: bool | None
    regret: float
    actions: list[dict[str, Any]]
    notes: list[str]


@dataclass(frozen=True, repr=False)
class Explanation(Printable):
    """One row under the first repeat. `stored_row` counts the rows that filters left out, too."""

    row: int
    stored_row: int
    user: Any
    action: Any
    reward: float
    propensity: float
    decisions: list[ExplainedChoice]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def _sections(self) -> list[Section]:
        whose = "" if self.user is None else f", of user {self.user}"
        sections: list[Section] = [
            f"Row {self.row:,}{whose}. The logger played {self.action} with probability "
            f"{self.propensity:.3g}, and earned {self.reward:g}."
        ]
        for each in self.decisions:
            did = "drew no action" if each.chosen is None else f"chose {each.chosen}"
            why = {True: ", exploring", False: ", exploiting", None: ""}[each.explored]
            fate = "accepted" if each.accepted else "rejected"
            sections.append(
                f"{each.policy} {did}{why}; replay {fate} the row. {' '.join(each.notes)}"
            )
            header = ("action", "estimate", "bonus", "probability", "")
            sections.append(Table(header, [self._line(each, a) for a in each.actions], (1, 2, 3)))
        return sections

    def _line(self, decision: ExplainedChoice, scores: dict[str, Any]) -> list[object]:
        action, *numbers = scores.values()
        roles = {"chosen": decision.chosen, "logged": self.action}
        marks = [role for role, its in roles.items() if its == action]
        return [action, *("-" if x is None else f"{x:.4g}" for x in numbers), ", ".join(marks)]


@plain_arguments
def explain(run: PathLike, row: int, *, policy: str | None = None) -> Explanation:
    """Give each candidate's estimate, bonus and probability in one row of a run, counted from 0.

    Examples:
        >>> log = nbreplay.simulate("linear", "log.parquet", rows=2000, actions=3, dim=4).path
        >>> result = nbreplay.evaluate(log, "uniform", out="run")
        >>> nbreplay.explain("run", 5).to_dict()["row"]
        5
    """
    with opened(run, None, None) as (connection, subject):
        manifest = subject.manifest
        require(
            not manifest.result.log.continuous,
            f"the actions of {run} are continuous, so a row has no candidates to explain. Its "
            "figures are in the tables `trace` and `log` of `nbreplay query`.",
        )
        rows = manifest.result.log.rows
        require(0 <= row < rows, f"{run} has no row {row:,}. Give one from 0 to {rows - 1:,}.")
        if policy is not None:
            require_choice("policy", policy, manifest.policies)
        trace, scores, stored = (
            pl.DataFrame(connection.sql(sql, params=[row]))
            for sql in (
                "FROM trace WHERE row = $1 AND repeat = 0",
                "FROM scores WHERE row = $1",
                "SELECT stored_row FROM log WHERE row = $1",
            )
        )
    floor = manifest.options.get("floor") or 0.0
    facts = {each["policy"]: each for each in trace.iter_rows(named=True)}
    decisions = [
        _decision(facts[name], scores.filter(policy=name).drop("policy", "row"), floor)
        for name in ([policy] if policy else manifest.policies)
    ]
    shared = trace.select("user", "action", "reward", "propensity").row(0, named=True)
    return Explanation(row, stored.item(), decisions=decisions, **shared)


def _decision(facts: dict[str, Any], scores: pl.DataFrame, floor: float) -> ExplainedChoice:
    notes, whole = [_HOW[facts["form"]]] if facts["form"] else [], scores.height == facts["offered"]
    if facts["form"] and scores["probability"].has_nulls() and whole:
        shares, draws = _shares(scores, facts["form"], facts["slot"], floor)
        scores = scores.with_columns(probability=shares)
        notes.append(f"The probabilities are the shares of {draws:,} draws.")
    if not whole:
        notes.append(
            f"The run kept {scores.height:,} of the {facts['offered']:,} candidates; evaluate "
            f"with --explain-actions {facts['offered']} to keep all."
        )
        logged = pl.when(action=facts["action"]).then(facts["probability"])
        scores = scores.with_columns(pl.col("probability").fill_null(logged))
    if facts["form"] == "probabilities":
        scores = scores.with_columns(estimate=None, bonus=None)
    merit = pl.col("estimate").cast(float) + pl.col("bonus").cast(float)
    scores = scores.sort(
        "probability", merit, descending=True, nulls_last=True, maintain_order=True
    )
    digits = pl.exclude("action").cast(pl.Float64).round_sig_figs(7)
    finite = pl.when(digits.is_finite()).then(digits)
    return ExplainedChoice(
        **{name: facts[name] for name in ("policy", "chosen", "accepted", "explored", "regret")},
        actions=scores.with_columns(finite).to_dicts(),
        notes=notes,
    )


def _shares(scores: pl.DataFrame, form: str, slot: int, floor: float) -> tuple[Floats, int]:
    """The replay needs only the logged action's probability, so the others are drawn here."""
    estimate, bonus = scores["estimate"].to_numpy(), scores["bonus"].to_numpy()
    rng, shape = np.random.default_rng(0), (min(_DRAWN_VALUES // len(bonus), 500_000), len(bonus))
    if form == "gaussian":
        drawn = estimate + bonus * rng.standard_normal(shape)
    else:
        odds, floor = (1 - floor) * estimate.astype(np.float64) + floor / len(bonus), 0.0
        drawn = (odds + 1e-200) / rng.standard_exponential(shape)
    winners = np.lexsort((rng.random(shape), -drawn), axis=1)[:, slot]
    shares = np.bincount(winners, minlength=len(bonus)) / len(winners)
    return (1 - floor) * shares + floor / len(bonus), len(winners)
