"""What advice is given from: how each policy stands against the reference, and whom it hurts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from nbreplay.estimators.intervals import Estimate
from nbreplay.estimators.warnings import ENOUGH_ROWS
from nbreplay.replay.engine.study import ENOUGH_ACCEPTED
from nbreplay.replay.guardrails import BROKEN, HOLDS, Guardrail
from nbreplay.replay.results.causes import NO_INTERVAL, NO_SUPPORT, STARVED, THIN, Cause, obstacles
from nbreplay.replay.results.records import PolicyResult

LOGGED = "logged"


@dataclass(frozen=True)
class Gain:
    """What one policy earns per row beyond another. All of a run's intervals hold together."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Guard:
    """How one policy stands with one guardrail.

    Attributes:
        change: its metric less the reference's, whose own is `level`. None if the log cannot say.
    """

    metric: str
    guardrail: Guardrail
    verdict: str
    change: Gain | None
    level: float


@dataclass(frozen=True)
class HurtGroup:
    """A group that would lose by a switch.

    Attributes:
        description: its label, with what a reader needs to know who that is.
        share: of the log's rows.
    """

    label: str
    description: str
    share: float
    loss: float


@dataclass(frozen=True)
class Harm:
    """The search for groups that one policy would hurt.

    Attributes:
        detectable: for each group that was tested, the loss that would be found four times in five.
    """

    hurt: list[HurtGroup]
    detectable: list[float]

    @property
    def total(self) -> float:
        return sum(group.share * group.loss for group in self.hurt)


@dataclass(frozen=True)
class Standing:
    """One policy against the reference. With any obstacle, its gain decides nothing."""

    policy: str
    gain: Gain | None
    obstacles: list[Cause]
    guards: Sequence[Guard] = ()

    @classmethod
    def of(cls, result: PolicyResult, gain: Gain | None, guards: Sequence[Guard]) -> "Standing":
        why_no_gain = NO_INTERVAL if result.headline.low is None else NO_SUPPORT
        found = obstacles_of(result) or ([] if gain else [why_no_gain])
        # Few rewards on many rows are no lack of data, where they show that the policy is worse.
        if gain and gain.high < 0 and (result.effective_sample_size or 0) >= ENOUGH_ROWS:
            found = [cause for cause in found if cause is not THIN]
        # A learner that is behind after few rounds may be ahead after all of them.
        is_early = "first rounds" in result.question and result.accepted < ENOUGH_ACCEPTED
        if gain and gain.low <= 0 and is_early and not found:
            found = [STARVED]
        return cls(result.policy, gain, found, guards)

    @property
    def is_better(self) -> bool:
        return not self.obstacles and self.gain is not None and self.gain.low > 0

    @property
    def is_no_better(self) -> bool:
        return not self.obstacles and self.gain is not None and self.gain.high <= 0

    @property
    def can_ship(self) -> bool:
        return self.is_better and all(each.verdict == HOLDS for each in self.guards)

    @property
    def breaks_a_guardrail(self) -> bool:
        return any(each.verdict == BROKEN for each in self.guards)

    @property
    def is_ruled_out(self) -> bool:
        return self.is_no_better or self.breaks_a_guardrail

    @property
    def value(self) -> float:
        return self.gain.value if self.gain else float("-inf")


def obstacles_of(result: PolicyResult) -> list[Cause]:
    return obstacles(result.warnings) or ([NO_SUPPORT] if result.headline.value is None else [])


def on_all_rounds(result: PolicyResult) -> PolicyResult:
    """With the figures of completed replay as its own, where that was added."""
    found = result.completed
    if found is None or (found.value, found.low) == (result.headline.value, result.headline.low):
        return result
    estimates = {"completed": Estimate(found.value, found.low, found.high)}
    return replace(
        result,
        question="online",
        estimator="completed",
        estimates=estimates,
        warnings=found.warnings,
        metrics=found.metrics or result.metrics,
    )
