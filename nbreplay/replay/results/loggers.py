"""The warnings that only a log of several loggers can give."""

import itertools
from collections.abc import Iterator

from nbreplay.estimators.figures import apart_from
from nbreplay.estimators.intervals import combine
from nbreplay.estimators.loggers import ENOUGH_MATCHES, WeightedIPS
from nbreplay.estimators.observations import ACTION
from nbreplay.replay.engine.outcomes import REWARD
from nbreplay.replay.results.values import PolicyValues


def about_loggers(values: PolicyValues) -> Iterator[str]:
    if values.further[0].side.by_logger and values.has_support(ACTION):
        yield from _about_weighted(values)
        yield from _about_differences(values)


def _about_weighted(values: PolicyValues) -> Iterator[str]:
    fewest: dict[str, int] = {}
    for tally in values.tallies(REWARD, ACTION):
        for label, estimator in tally.estimators.items():
            if isinstance(estimator, WeightedIPS) and estimator.fewest_matches < ENOUGH_MATCHES:
                fewest[label] = estimator.fewest_matches
    for label, count in fewest.items():
        yield (
            f"{label} has no value: one logger has only {count} rewarded rows with any weight, and "
            f"under {ENOUGH_MATCHES} it would favour a logger that saw few rewards. Go by the "
            "balanced or the naive estimator."
        )


def _about_differences(values: PolicyValues) -> Iterator[str]:
    loggers, rewards = values.study.log.shape.loggers, values.study.rewards
    assert loggers is not None
    runs = [sums.each_alone() for each in values.further if (sums := each.side.by_logger)]
    alone = {at: combine([run.get(at) for run in runs], rewards) for at in runs[0]}
    for (one, lower), (other, upper) in itertools.permutations(alone.items(), 2):
        assert lower.value is not None and lower.high is not None
        assert upper.value is not None and upper.low is not None
        if lower.high < upper.low - 1e-9 * (rewards.high - rewards.low):
            yield (
                f"The loggers disagree: the rows of {loggers.names[one]!r} alone give "
                f"{apart_from(lower.value, upper.value)}, and those of {loggers.names[other]!r} "
                f"give {apart_from(upper.value, lower.value)}. Their traffic differs, or one has "
                "wrong propensities or does not play all of this policy's actions. Look at each "
                "with `nbreplay inspect` and --where."
            )
            return
