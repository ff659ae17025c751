"""Before the pass over a continuous log: each policy's bandwidth, and the curve of constants."""

from collections.abc import Sequence

import numpy as np

from nbreplay.errors import require
from nbreplay.estimators.continuous.bandwidth import BandwidthSearch, LoggedRows
from nbreplay.estimators.continuous.kernel import KernelWeighting
from nbreplay.replay.engine.runner import PolicyRunner
from nbreplay.replay.engine.study import Study

_CURVE_POINTS = 21


def choose_bandwidths(study: Study, runners: Sequence[PolicyRunner]) -> None:
    """Fill in the study's. A comparison needs each row's weight, so they come before the pass."""
    weighting, given = study.estimation.weighting, study.settings.bandwidth
    if not isinstance(weighting, KernelWeighting):
        require(given is None, "--bandwidth is for continuous actions. Add --continuous LO HI.")
        return
    log, limits = study.log, weighting.limits
    span = limits.high - limits.low
    require(
        given is None or 1e-9 * span <= given <= span,
        f"--bandwidth is in the actions' units. It must be over 0 and at most {span:g}.",
    )
    runners = [each for each in runners if each.traits.gives_numbers]
    of_policies = [BandwidthSearch(limits, study.rewards, given) for _ in runners]
    constants = np.linspace(*limits, _CURVE_POINTS).tolist()
    curve = {action: BandwidthSearch(limits, study.rewards, given) for action in constants}
    columns = [*weighting.reads, *(column for each in runners for column in each.reads)]
    for batch in log.batches(features=False, columns=columns):
        logged, units = weighting.logged(batch), study.units(batch)
        rows = LoggedRows(logged, batch.propensity, batch.reward, batch.weight, units)
        for runner, search in zip(runners, of_policies, strict=True):
            chosen = runner.numbers(batch)
            assert chosen is not None
            _require_predictions(study, runner, chosen.predicted is not None)
            search.add(rows, np.where(chosen.outside, np.nan, chosen.actions))
        for action, search in curve.items():
            search.add(rows, np.full(len(batch), action))
    for runner, search in zip(runners, of_policies, strict=True):
        study.bandwidths[runner.label] = search.bandwidth()
    study.action_curve = {action: search.estimate() for action, search in curve.items()}


def _require_predictions(study: Study, runner: PolicyRunner, has_them: bool) -> None:
    needs_them = study.modelled and study.settings.reward_model.column is not None
    require(
        has_them or not needs_them,
        f"policy {runner.label!r}: your own reward model must also predict the policy's actions. "
        "Give both as columns, as in --policy column,name=COLUMN,predicted=COLUMN.",
    )
    require(
        needs_them or not has_them or not study.modelled,
        f"policy {runner.label!r}: its predictions need those of the logged actions beside them. "
        "Name that column with --reward-model column:COLUMN.",
    )
