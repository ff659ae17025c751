"""Each policy against the reference, with intervals that hold all together."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

from nbreplay.estimators.differences import Difference, pooled, repeats_propensities
from nbreplay.estimators.intervals import Z
from nbreplay.estimators.ratios import RatioDifference
from nbreplay.estimators.slates.position_bias import POSITION
from nbreplay.estimators.warnings import weights_are_off
from nbreplay.replay.engine.loop import Engine
from nbreplay.replay.engine.outcomes import REWARD
from nbreplay.replay.results.records import Comparison, PolicyResult
from nbreplay.replay.results.standings import LOGGED
from nbreplay.replay.results.values import PolicyValues

Allowance = Callable[[int], float]
"""For a policy's index, the squared half-width of what its rows' own errors leave out."""


def verdict_of(low: float, high: float, is_trusted: bool) -> str:
    """That of a `Comparison`, from its interval and whether its weights can be trusted."""
    if low == high == 0:
        return "same"
    if is_trusted and low > 0:
        return "better"
    return "worse" if is_trusted and high < 0 else "unclear"


@dataclass(frozen=True)
class Pair:
    """A policy, the one that it is compared with, and their sums for each repeat.

    Attributes:
        other: None for the logger, where that is not among the policies.
        outcomes: the one that they are compared on, or the two of a ratio.
    """

    one: PolicyValues
    other: PolicyValues | None
    differences: Sequence[Difference | RatioDifference]
    outcomes: Sequence[str] = (REWARD,)

    @property
    def only_repeats_propensities(self) -> bool:
        """Whether it is a comparison with the logger that can show nothing."""
        is_logger = self.other is None or self.other.runner.traits.is_logger
        if self.one.runner.traits.is_logger == is_logger:
            return False
        return repeats_propensities(
            self.differences, self.one.study.log.statistics.smallest_propensity
        )

    def comparison(
        self, tail: float, span: float, allowance: float = 0.0, guess: float | None = None
    ) -> Comparison:
        """
        Args:
            span: how far off a choice without support could be.
            allowance: the sum of the two policies' `Allowance`.
            guess: a better one at the difference than the mean of the scores.
        """
        sides = [side for side in (self.one, self.other) if side]
        labels = self.one.runner.label, self.other.runner.label if self.other else LOGGED
        tallies = [side.tallies() for side in sides]
        supported = all(t.supported and not t.never_matched for side in tallies for t in side)
        known = all(each.is_known for each in self.differences)
        if not (supported and known) or self.only_repeats_propensities:
            return Comparison(*labels, None, None, None, "unknown")
        value, low, high = pooled(self.differences, tail)
        if not low == high == 0:
            error = math.hypot(math.sqrt(allowance) / Z, self._error_of_position_bias())
            if reach := error * NormalDist().inv_cdf(1 - tail):
                low = value - math.hypot(value - low, reach)
                high = value + math.hypot(high - value, reach)
            if guess is not None:
                value, low, high = guess, min(low, guess), max(high, guess)
        unknown = sum(
            fmean(each.unsupported_share + each.unmatched_share for each in side)
            for side in tallies
        )
        low, high = low - unknown * span, high + unknown * span
        verdict = verdict_of(low, high, not any(map(weights_are_off, tallies)))
        return Comparison(*labels, value, low, high, verdict)

    def _error_of_position_bias(self) -> float:
        study = self.one.study
        if study.estimation.weighting.name != POSITION or not study.estimation.position_bias:
            return 0.0
        other = self.other.bias_gradient(self.outcomes) if self.other else 0.0
        return study.estimation.position_bias.error(self.one.bias_gradient(self.outcomes) - other)


def pair_of(engine: Engine, index: int) -> Pair | None:
    """That of the reward. None if the policy is compared with no other."""
    if (against := engine.settings.against) is None or against == index:
        return None
    differences = [engine.totals.differences[index, repeat] for repeat in engine.group.repeats]
    return Pair(PolicyValues(engine, index), PolicyValues(engine, against), differences)


def compare(
    engine: Engine, results: Sequence[PolicyResult], allowance: Allowance
) -> list[Comparison]:
    """Bonferroni's correction shares the 5% out among the comparisons."""
    pairs = {index: pair for index in engine.runs if (pair := pair_of(engine, index))}
    found, against, study = [], engine.settings.against or 0, engine.study
    for index, pair in pairs.items():
        one, other, guess = results[index].headline.value, results[against].headline.value, None
        is_shrunk = study.rule.completes and results[index].estimator == "dr-shrink"
        if is_shrunk and one is not None and other is not None:
            guess = one - other
        allowed, span = allowance(index) + allowance(against), study.rewards.span_with_zero
        found.append(pair.comparison(0.025 / len(pairs), span, allowed, guess))
    return found
