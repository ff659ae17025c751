"""The warnings that only a log of several loggers can give."""

from collections.abc import Iterator

from nbreplay.estimators.figures import apart_from
from nbreplay.estimators.intervals import combine, first_apart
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
    if apart := first_apart(alone, rewards):
        one, other = (loggers.names[at] for at in apart)
        lower, upper = (alone[at].value for at in apart)
        assert lower is not None and upper is not None
        yield (
            f"The loggers disagree: the rows of {one!r} alone give {apart_from(lower, upper)}, and "
            f"those of {other!r} give {apart_from(upper, lower)}. Their traffic differs, or one "
            "has wrong propensities or does not play all of this policy's actions. Look at each "
            "with `nbreplay inspect` and --where."
        )
