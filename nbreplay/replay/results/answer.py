"""The advice that an evaluation can give by itself, without the rows that a run keeps."""

from collections.abc import Sequence
from dataclasses import replace

from nbreplay.estimators.intervals import Estimate
from nbreplay.replay.results.advice import Advice, advise
from nbreplay.replay.results.gains import gains_over
from nbreplay.replay.results.records import Comparison, LogSummary, PolicyResult
from nbreplay.replay.results.standings import LOGGED


def answer(
    log: LogSummary,
    results: Sequence[PolicyResult],
    comparisons: Sequence[Comparison],
    reference: str,
) -> Advice:
    own = [_on_all_rounds(each) for each in results]
    changed = {new.policy for new, old in zip(own, results, strict=True) if new is not old}
    values = {each.policy: each.headline for each in own}
    values[LOGGED] = Estimate(log.mean_reward, log.low, log.high)
    paired = [each for each in comparisons if not changed & {each.policy, each.against}]
    return advise(log, own, reference, lambda versus: gains_over(versus, values, paired), harm=None)


def _on_all_rounds(result: PolicyResult) -> PolicyResult:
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
        metrics=found.metrics,
    )
