"""Plain words for the ways in which an estimate can mislead. Each names its cause and a remedy."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, median_low

from nbreplay.estimators.accumulators.tails import HEAVY_TAIL
from nbreplay.estimators.figures import apart_from, percent
from nbreplay.estimators.intervals import Estimate, Range, first_apart
from nbreplay.estimators.tally import Tally

ENOUGH_ROWS = 100
_ENOUGH_REWARDS = 10
ONLY_PROPENSITIES = (
    "The policy's probabilities are the log's propensities, so it cannot be compared with the "
    "logging policy by its weights: they would agree even if the propensities were wrong. That "
    "takes the estimator dr, and the policy's probabilities of all actions."
)


def about_support(runs: Sequence[Tally], bounds: Range | None) -> Iterator[str]:
    if bounds is None:
        if all(run.never_matched and run.weights.effective_size for run in runs):
            yield (
                "No support: the log cannot speak for this policy, whose slates never match a "
                "logged one down to the lower slots. Soften it with --temperature, or use an "
                "estimator that assumes more."
            )
        elif all(run.never_matched for run in runs):
            yield (
                "No support: the log cannot speak for this policy, which never chose a logged "
                "action. Use a longer log, or one that explores more."
            )
        return
    share = fmean(run.unsupported_share for run in runs)
    middle = (bounds.low + bounds.high) / 2
    verdict = "Partial support: the intervals are widened"
    if not all(run.supported for run in runs):
        verdict = "No support: the log cannot speak for this policy"
    yield (
        f"{verdict}. {percent(share).capitalize()} of its choices are actions that were not on "
        "offer or that the logger never plays, so its value may be anywhere from "
        f"{apart_from(bounds.low, middle)} to {apart_from(bounds.high, middle)}. Log some traffic "
        "that explores them, or limit the policy to the logger's candidates."
    )


def about_acceptance(runs: Sequence[Tally], rows: int, starved: bool) -> Iterator[str]:
    """`starved`: the policy is a learner that has only the accepted rows to learn from."""
    accepted, rewarded = fmean(run.accepted for run in runs), fmean(run.rewarded for run in runs)
    if accepted >= ENOUGH_ROWS and rewarded >= _ENOUGH_REWARDS:
        return
    counts = f"Replay accepted {accepted:,.0f} of {rows:,} rows, {rewarded:,.0f} of them rewarded"
    if starved:
        yield (
            f"{counts}: too few to learn from or to tell. Use a longer log, or go by "
            "--learn-from completed."
        )
    else:
        yield f"{counts}: too few for the replay estimate. Go by dr or snips, or use a longer log."


def about_missing_mass(runs: Sequence[Tally], rewards: Range) -> Iterator[str]:
    mass = min(fmean(run.missing_mass for run in runs), 1.0)
    yield (
        f"--accept-quantile pulls replay toward the logger. It misses about {mass:.2%} of this "
        f"policy's traffic, a bias of up to {mass * (rewards.high - rewards.low):.3g} that the "
        "interval leaves out. Drop the option for an exact replay."
    )


def weights_are_off(runs: Sequence[Tally]) -> bool:
    return 2 * sum(run.mean_weight_off_one is not None for run in runs) >= len(runs)


def about_weights(runs: Sequence[Tally], limits: str = "--reward-range") -> Iterator[str]:
    """`limits` is the way to state the range of the rewards."""
    runs = [run for run in runs if run.weighs and not run.never_matched]
    if not runs:
        return
    size = fmean(run.effective_size for run in runs)
    largest = max(run.weights.tail.largest for run in runs)
    facts = f"effective sample size {size:,.0f}, largest weight {largest:,.1f}"
    share = fmean(run.largest_share for run in runs)
    rewarded = fmean(run.gains.positive for run in runs)
    remedy = "Use a longer log, or one closer to this policy."
    if share > 0.1:
        yield f"One row carries {share:.0%} of the weighted estimate ({facts}). {remedy}"
    elif size < ENOUGH_ROWS:
        yield f"The weighted estimates rest on too few rows ({facts}). {remedy}"
    elif rewarded < _ENOUGH_REWARDS:
        yield f"Only {rewarded:,.0f} rewarded rows have any weight: too few to tell. {remedy}"
    if (index := fmean(run.weights.tail.index for run in runs)) > HEAVY_TAIL:
        yield (
            f"The weights have a heavy tail (Pareto index {index:.2f}, {facts}), so the intervals "
            "may miss. Have the logger give every action a floor, or compare with dr-shrink."
        )
    elif (index := fmean(run.gains.index for run in runs)) > HEAVY_TAIL:
        yield (
            f"The weighted rewards have a heavy tail (Pareto index {index:.2f}). Larger ones than "
            "the log shows are likely, so the value may be above the intervals. Cap the reward, or "
            f"state its limits with {limits}."
        )
    if weights_are_off(runs):
        means = [mean for run in runs if (mean := run.mean_weight_off_one) is not None]
        shown = apart_from(median_low(means), 1)
        yield (
            f"The mean weight is {shown}, and should be 1: the propensities are wrong, or the "
            "logger seldom or never plays some of this policy's actions. The intervals may miss. "
            "Check the propensity column and the candidates."
        )


def about_estimates(estimates: Mapping[str, Estimate], rewards: Range) -> Iterator[str]:
    slack = 1e-9 * (rewards.high - rewards.low)
    for name, estimate in estimates.items():
        if (value := estimate.value) is not None and abs(rewards.clip(value) - value) > slack:
            shown = apart_from(value, rewards.clip(value))
            yield (
                f"{name} is {shown}, outside the rewards' range of {rewards.low:g} to "
                f"{rewards.high:g}. It is printed unclipped: a weighted row can overshoot, and "
                "cutting it would bias the estimate. snips always stays in range."
            )
    if apart := first_apart(estimates, rewards):
        yield (
            f"The intervals of {apart[0]} and {apart[1]} do not overlap, so at least one is wrong. "
            "Check the propensities before you trust either."
        )
