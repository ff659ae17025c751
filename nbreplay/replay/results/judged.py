"""The part of a result that concerns a judge: its bias, and what more labels would bring."""

import math
from collections.abc import Iterator
from statistics import fmean

from nbreplay.estimators.intervals import Estimate, Range, combine, padded_half_width
from nbreplay.replay.engine.loop import Engine
from nbreplay.replay.engine.outcomes import label_range
from nbreplay.replay.results.records import Judged
from nbreplay.replay.results.values import PolicyValues

_ENOUGH_LABELS = 30
_ANY = Range(-math.inf, math.inf)


def within_labels(engine: Engine, found: Estimate) -> Estimate:
    """A corrected reward can lie far outside the labels' range, but a policy's value cannot."""
    log = engine.log
    if not log.correction or log.is_net_of_costs or found.low is None or found.high is None:
        return found
    limits = label_range(log, engine.settings.reward_range)
    return Estimate(found.value, limits.clip(found.low), limits.clip(found.high))


def judged_value(values: PolicyValues, headline: Estimate | None) -> Judged | None:
    study, sums = values.study, [each.side.judged for each in values.further if each.side.judged]
    if not sums or not values.has_support():
        return None
    limits = label_range(study.log, study.settings.reward_range)
    runs = [found for each in sums if (found := each.result(limits))]
    if not runs:
        return Judged(Estimate(), Estimate(), Estimate(), 0.0, None)
    error = fmean(run.label_error for run in runs)
    return Judged(
        score=combine([run.score for run in runs], _ANY),
        labels_alone=combine([run.labels_alone for run in runs], limits),
        bias=combine([run.bias for run in runs], _ANY),
        labels=fmean(run.labels for run in runs),
        more_labels=_labels_to_halve(values, headline or Estimate(), error),
    )


def _labels_to_halve(values: PolicyValues, headline: Estimate, label_error: float) -> int | None:
    """With the share s of the rows labelled, the labels add a variance in proportion to 1/s − 1.

    The rest of the variance comes from the rows themselves, and stays.
    """
    from scipy.optimize import brentq

    correction, rewards = values.study.log.correction, values.study.rewards
    if correction is None or headline.low is None or headline.high is None:
        return None
    share, reach = correction.labels / correction.rows, (headline.high - headline.low) / 2
    effect = (rewards.high - rewards.low) / 2 * fmean(each.leverage for each in values.tallies())
    if share == 1 or padded_half_width(0.0, effect) >= reach:
        return None
    error = brentq(lambda error: padded_half_width(error, effect) - reach, 0.0, reach)
    of_labels = min(label_error**2 * (1 - share), error**2)

    def excess(more: float) -> float:
        variance = error**2 - of_labels + of_labels * (1 / more - 1) / (1 / share - 1)
        return padded_half_width(math.sqrt(variance), effect * share / more) - reach / 2

    if excess(1.0) > 0:
        return None
    return math.ceil(brentq(excess, share, 1.0) * correction.rows) - correction.labels


def about_labels(judged: Judged | None) -> Iterator[str]:
    if judged and judged.labels < _ENOUGH_LABELS:
        yield (
            f"The weighted estimates rest on about {judged.labels:,.0f} true labels for this "
            "policy's choices, which is too few to correct the judge. Label more rows."
        )
