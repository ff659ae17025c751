"""What `learn` found, and how people read it. Its fields are the keys of the JSON."""

from dataclasses import asdict, dataclass
from typing import Any

import polars as pl

from nbreplay.charts import Chart
from nbreplay.learning.tree_features import Rule
from nbreplay.replay.results.advice import Advice
from nbreplay.replay.results.result import Result, result_sections
from nbreplay.replay.results.standings import LOGGED
from nbreplay.tables import Printable, Section, Table


@dataclass(frozen=True, repr=False)
class Learned(Printable):
    """The result of `learn`: the chosen policy, and what the held-out rows say about it.

    Attributes:
        learner: the one that was chosen among those `tried`. It is the policy's label too.
        improves: whether it is shown to beat the reference, within all guardrails.
        difference, low, high: its value less the reference's, with the 95% interval.
        rules: those of a tree.
        evaluation: all figures of the held-out rows.
    """

    file: str
    learner: str
    tried: list[str]
    training_rows: int
    held_out_rows: int
    floor: float
    improves: bool
    difference: float | None
    low: float | None
    high: float | None
    advice: Advice
    rules: list[Rule]
    evaluation: Result

    def to_dict(self) -> dict[str, Any]:
        """All of the result, as `--format json` prints it."""
        return asdict(self)

    def to_frame(self) -> pl.DataFrame:
        """The learned `policy` and the reference on the held-out rows, as in `Result.to_frame`."""
        return self.evaluation.to_frame()

    def plot(self) -> Chart:
        """Their values and intervals on those rows."""
        return self.evaluation.plot()

    def _sections(self) -> list[Section]:
        among = f", the best of {len(self.tried)} learners by validation" * (len(self.tried) > 1)
        verdict = "is better than" if self.improves else "is NOT shown to be better than"
        is_guarded = any(each.margin is not None for each in self.evaluation.log.metrics.values())
        reference = self.evaluation.reference
        opening = (
            f"Wrote {self.learner}{among}, to {self.file}. It learned from {self.training_rows:,} "
            f"rows, and was judged on {self.held_out_rows:,} others. It {verdict} "
            f"{self.evaluation.log.logger_name if reference == LOGGED else reference}"
            f"{' within the guardrails' * is_guarded}."
        )
        sections: list[Section] = [opening, " ".join(self.advice.reasons)]
        if self.rules:
            sections.append(Table(("if", "play", "rows"), list(map(_row, self.rules)), (2,)))
        return [*sections, *result_sections(self.evaluation), self._about_serving()]

    def _warnings(self) -> list[str]:
        return self.evaluation._warnings()

    def _about_serving(self) -> str:
        if self.floor:
            return f"Serve it as it was judged: load_policy({self.file!r}, floor={self.floor:g})."
        return (
            "It was judged without exploration, and the log that it would write could judge no "
            "other policy. To judge and serve it with some, say --floor 0.05 here, and floor=0.05 "
            "to load_policy."
        )


def _row(rule: Rule) -> tuple[str, ...]:
    actions = ", then ".join(map(str, rule.actions))
    return " and ".join(rule.conditions) or "always", actions, f"{rule.share:.0%}"
