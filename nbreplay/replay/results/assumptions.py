"""What each estimator assumes, and the warnings that an assumption may not hold."""

import itertools
from collections.abc import Iterator
from statistics import fmean

from nbreplay.estimators import warnings
from nbreplay.estimators.basic import DM
from nbreplay.estimators.catalogue.weighting import CATEGORY
from nbreplay.estimators.continuous.bandwidth import NARROWEST, WIDEST
from nbreplay.estimators.figures import apart_from
from nbreplay.estimators.observations import ACTION
from nbreplay.estimators.slates.agreement import disagree
from nbreplay.estimators.slates.estimators import PREFIX, SLATE, SNIIPS, Influence
from nbreplay.estimators.slates.position_bias import POSITION
from nbreplay.estimators.weightings import SHOWN_AS, WEIGHTINGS
from nbreplay.replay.engine.outcomes import REWARD
from nbreplay.replay.engine.study import Study
from nbreplay.replay.results.categories import assumption_of
from nbreplay.replay.results.values import PolicyValues

_SLOT_BY_SLOT = {ACTION, PREFIX, SLATE}
"""Where their assumptions hold, these agree on each slot's reward, and not only on the sum."""


def assumptions_of(study: Study) -> dict[str, str]:
    """By estimator. With one action an impression, only those that go by categories have one."""
    found = {}
    for spec in study.settings.estimators:
        if spec.kind.weighting == CATEGORY:
            found[spec.label] = assumption_of(spec)
        elif study.estimation.facts.slots > 1:
            of_weights = study.estimation.weightings[spec.kind.weighting].assumption
            found[spec.label] = of_weights + ", and the reward model is right" * (spec.kind is DM)
    return found


def about_bandwidth(values: PolicyValues) -> Iterator[str]:
    bandwidth = values.study.bandwidths.get(values.runner.label) if values.has_support() else None
    if bandwidth and bandwidth.end == WIDEST:
        yield (
            "The bandwidth is the widest that is tried: the reward is flat around this policy's "
            "actions, or the log is too short to show a narrow peak. Compare with a smaller "
            "--bandwidth."
        )
    elif bandwidth and bandwidth.end == NARROWEST:
        yield (
            "The bandwidth is the narrowest that is tried: the reward may jump near this policy's "
            "actions, and then the interval can miss. Compare with a smaller --bandwidth."
        )


def about_other_weightings(values: PolicyValues) -> Iterator[str]:
    """Each warning starts with its estimators, and so is no obstacle to the headline's advice."""
    for weighting in values.weightings[1:]:
        labels = [spec.label for spec in values.study.estimation.specs_of(weighting)]
        tallies = values.tallies(REWARD, weighting)
        if values.has_support(weighting):
            found = list(warnings.about_weights(tallies))
        else:
            found = list(warnings.about_support(tallies, values.bounds(REWARD, weighting)))
        for text in found if labels else ():
            yield f"For {' and '.join(labels)}: {text}"


def about_disagreement(values: PolicyValues, outcome: str) -> Iterator[str]:
    """The first pair that disagrees. One in which the headline assumes more comes before others."""
    if values.runner.traits.is_logger:
        return
    if outcome in values.study.estimation.with_another_bias:
        facts = f"{outcome} is not shown to fall from slot to slot as the position bias does."
        yield _warning(values, POSITION, facts, ACTION)
        return
    known = [name for name in WEIGHTINGS if name in values.weightings and values.has_support(name)]
    pairs = list(itertools.combinations(known, 2))
    headline, rewards = values.weightings[0], values.study.outcomes[outcome].rewards
    for more, less in sorted(pairs, key=lambda pair: pair[0] != headline):
        depths = (
            _depths(values.study.estimation.facts.slots)
            if {more, less} <= _SLOT_BY_SLOT
            else [None]
        )
        sides = [[_influences(values, outcome, name, d) for name in (more, less)] for d in depths]
        if any(disagree(one, other, rewards, len(pairs) * len(depths)) for one, other in sides):
            first, second = (fmean(each.value for each in side) for side in sides[-1])
            facts = (
                f"{SHOWN_AS[more]} gives {apart_from(first, second)}, and {SHOWN_AS[less]}, which "
                f"assumes less, gives {apart_from(second, first)}. Unless the propensities are "
                f"wrong, it is not true here that {WEIGHTINGS[more].assumption}."
            )
            yield _warning(values, more, facts, less)
            return


def _warning(values: PolicyValues, failed: str, facts: str, weaker: str) -> str:
    if failed == values.weightings[0]:
        start = "The headline's assumption fails, so the estimators disagree"
        return f"{start}: {facts} Go by --estimator {SHOWN_AS[weaker]}."
    return f"The estimators disagree: {facts} Do not go by {SHOWN_AS[failed]}."


def _depths(slots: int) -> list[int | None]:
    """The top slots are also tested alone, since the weights of prefixes are light there."""
    return [*(depth for depth in (2, 4, 8, 16, 32) if depth < slots), None]


def _influences(
    values: PolicyValues, outcome: str, weighting: str, depth: int | None
) -> list[Influence]:
    sums = [each.by_slot for each in values.tallies(outcome, weighting) if each.by_slot]
    return [
        each.influence(depth) if isinstance(each, SNIIPS) else each.influence() for each in sums
    ]
