"""The value of actions that were never tried, as the reward model guesses it."""

from statistics import fmean

from nbreplay.estimators.basic import DM
from nbreplay.estimators.observations import ACTION
from nbreplay.policies.fixed.basic import Constant
from nbreplay.replay.engine.outcomes import REWARD
from nbreplay.replay.results.values import PolicyValues


def guessed_value(values: PolicyValues) -> float | None:
    """DM's value of a policy without support. A model can guess only by the actions' features."""
    log, policy = values.study.log, values.runner.policy
    if ACTION not in values.weightings or values.has_support(ACTION) or not log.arm_width:
        return None
    if policy.traits.names_actions:
        # An action that is not on offer has no prediction, and would count as 0.
        always_offered = not policy.remarks and not log.layout.get("candidates")
        if not (isinstance(policy, Constant) and always_offered):
            return None
    found = [
        estimator.result(tally.weights).value
        for tally in values.tallies(REWARD, ACTION)
        for estimator in tally.estimators.values()
        if isinstance(estimator, DM)
    ]
    return fmean(found) if found else None
