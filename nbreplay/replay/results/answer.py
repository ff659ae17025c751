"""The advice that an evaluation can give by itself, without the rows that a run keeps."""

from collections.abc import Sequence

from nbreplay.estimators.intervals import Estimate
from nbreplay.replay.results.advice import Advice, advise
from nbreplay.replay.results.gains import gains_over
from nbreplay.replay.results.records import Comparison, LogSummary, PolicyResult
from nbreplay.replay.results.standings import LOGGED, on_all_rounds


def answer(
    log: LogSummary,
    results: Sequence[PolicyResult],
    comparisons: Sequence[Comparison],
    reference: str,
) -> Advice:
    own = [on_all_rounds(each) for each in results]
    changed = {new.policy for new, old in zip(own, results, strict=True) if new is not old}
    values = {each.policy: each.headline for each in own}
    values[LOGGED] = Estimate(log.mean_reward, log.low, log.high)
    paired = [each for each in comparisons if not changed & {each.policy, each.against}]
    return advise(log, own, reference, lambda versus: gains_over(versus, values, paired), harm=None)
