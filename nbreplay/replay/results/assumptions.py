"""What each estimator assumes about slates, and the warnings that only slates can give."""

import itertools
from collections.abc import Iterator
from statistics import fmean

from nbreplay.estimators import warnings
from nbreplay.estimators.basic import DM
from nbreplay.estimators.figures import apart_from
from nbreplay.estimators.slates.agreement import disagree
from nbreplay.estimators.slates.estimators import Influence
from nbreplay.estimators.weightings import SHOWN_AS, WEIGHTINGS
from nbreplay.replay.engine.outcomes import REWARD
from nbreplay.replay.engine.study import Study
from nbreplay.replay.results.values import PolicyValues


def assumptions_of(study: Study) -> dict[str, str]:
    """By estimator. With one action an impression they do not differ, and there are none."""
    if study.facts.slots == 1:
        return {}
    return {
        spec.label: WEIGHTINGS[spec.kind.weighting].assumption
        + (", and the reward model is right" if spec.kind is DM else "")
        for spec in study.settings.estimators
    }


def about_other_weightings(values: PolicyValues) -> Iterator[str]:
    """Each warning starts with its estimators, and so is no obstacle to the headline's advice."""
    for weighting in values.weightings[1:]:
        specs = values.study.settings.estimators
        labels = [spec.label for spec in specs if spec.kind.weighting == weighting]
        tallies = values.tallies(REWARD, weighting)
        if values.has_support(weighting):
            found = list(warnings.about_weights(tallies))
        else:
            found = list(warnings.about_support(tallies, values.bounds(REWARD, weighting)))
        for text in found if labels else ():
            yield f"For {' and '.join(labels)}: {text}"


def about_disagreement(values: PolicyValues, outcome: str) -> Iterator[str]:
    """The first pair that disagrees. One in which the headline assumes more comes before others."""
    known = [name for name in WEIGHTINGS if name in values.weightings and values.has_support(name)]
    pairs = list(itertools.combinations(known, 2))
    headline, rewards = values.weightings[0], values.study.outcomes[outcome].rewards
    for more, less in sorted(pairs, key=lambda pair: pair[0] != headline):
        one, other = (_influences(values, outcome, name) for name in (more, less))
        if disagree(one, other, rewards, len(pairs)):
            first, second = (fmean(each.value for each in side) for side in (one, other))
            facts = (
                f"{SHOWN_AS[more]} gives {apart_from(first, second)}, and {SHOWN_AS[less]}, which "
                f"assumes less, gives {apart_from(second, first)}. Unless the propensities are "
                f"wrong, it is not true here that {WEIGHTINGS[more].assumption}."
            )
            if more == headline:
                start, remedy = "The headline's assumption fails", f"--estimator {SHOWN_AS[less]}"
                yield f"{start}, since the estimators disagree: {facts} Go by {remedy}."
            else:
                yield f"The estimators disagree: {facts} Do not go by {SHOWN_AS[more]}."
            return


def _influences(values: PolicyValues, outcome: str, weighting: str) -> list[Influence]:
    return [each.by_slot.influence() for each in values.tallies(outcome, weighting) if each.by_slot]
