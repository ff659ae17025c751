"""What a result says about the estimators that go by categories."""

from collections.abc import Iterator
from statistics import fmean

from nbreplay.estimators.catalogue.categories import GROUP, item_column
from nbreplay.estimators.catalogue.estimators import OF_THE_MODEL
from nbreplay.estimators.catalogue.weighting import (
    CATEGORY,
    CategoryWeighting,
    lacks_category_propensities,
)
from nbreplay.estimators.figures import percent
from nbreplay.estimators.intervals import Estimate, Range, combine
from nbreplay.estimators.observations import ACTION
from nbreplay.estimators.registry import EstimatorSpec
from nbreplay.estimators.warnings import ENOUGH_ROWS
from nbreplay.replay.engine.outcomes import REWARD
from nbreplay.replay.results.values import PolicyValues


def assumption_of(spec: EstimatorSpec) -> str:
    return OF_THE_MODEL if spec.kind.needs_model else CategoryWeighting.assumption


def assumption_checks(values: PolicyValues) -> dict[str, Estimate]:
    """By estimator. It takes the weights of single actions, so it is empty where those fail."""
    if not values.further[0].side.categories:
        return {}
    specs, tallies = values.study.estimation.specs_of(CATEGORY), values.tallies(REWARD, ACTION)
    if not values.has_support(ACTION) or any(each.never_matched for each in tallies):
        return {spec.label: Estimate() for spec in specs}
    span, found = values.study.rewards.high - values.study.rewards.low, {}
    # The weights of single actions miss the unsupported choices, whatever those would show.
    slack = values.unsupported(ACTION) * span
    for spec in specs:
        runs = [
            further.side.categories[spec.kind.needs_model].result(tally.weights)
            for further, tally in zip(values.further, tallies, strict=True)
        ]
        gap = combine(runs, Range(-span, span))
        assert gap.low is not None and gap.high is not None
        found[spec.label] = Estimate(gap.value, gap.low - slack, gap.high + slack)
    return found


def about_categories(values: PolicyValues) -> Iterator[str]:
    if values.runner.traits.is_logger:
        return
    if CATEGORY not in values.study.estimation.weightings:
        yield from _suggestion(values)
        return
    if CATEGORY not in values.weightings:
        return
    specs = values.study.estimation.specs_of(CATEGORY)
    if values.weightings[0] == CATEGORY:
        yield (
            f"The headline rests on an assumption that no log can prove: "
            f"{assumption_of(specs[0])}. To decide, put dr first in --estimator."
        )
    yield from _failed_checks(values, specs)
    if (share := values.unsupported(ACTION) - values.unsupported(CATEGORY)) > 1e-9:
        yield (
            f"For {' and '.join(spec.label for spec in specs)}: {percent(share)} of its choices "
            "are actions that the logger never plays, so their value comes from the others of "
            "their category. Log some traffic that explores them."
        )


def _failed_checks(values: PolicyValues, specs: list[EstimatorSpec]) -> Iterator[str]:
    checks = assumption_checks(values)
    rounding = 1e-9 * (values.study.rewards.high - values.study.rewards.low)
    for spec in specs:
        gap = checks[spec.label]
        if gap.low is not None and gap.high is not None and max(gap.low, -gap.high) > rounding:
            yield (
                f"The estimators disagree: single actions give {gap.value:+.3g} against "
                f"{spec.label}. Unless the propensities are wrong, it is not true here that "
                f"{assumption_of(spec)}. Do not go by {spec.label}."
            )


def _suggestion(values: PolicyValues) -> Iterator[str]:
    log, tallies = values.study.log, values.tallies()
    could_run = values.runner.traits.knows_all_actions and not values.study.rule.completes
    if not (could_run and tallies[0].weighs and item_column(log, GROUP)):
        return
    is_thin = fmean(each.effective_size for each in tallies) < ENOUGH_ROWS
    if values.study.estimation.weighting.of_actions and is_thin:
        lacking = lacks_category_propensities(log)
        yield (
            f"Single actions give too few rows, and the items have a column {GROUP!r}. Add "
            "--estimator dr,offcem,mips for estimates that pool each group and assume more"
            + (f"; they need {lacking}." if lacking else ".")
        )
