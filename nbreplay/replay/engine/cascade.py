"""Fitting cascade-DR's model for each policy, on the log's sample."""

from nbreplay.arrays import Floats, numbers
from nbreplay.data.impressions import Impressions
from nbreplay.estimators.models.base import Folds
from nbreplay.estimators.slates.cascade import CascadeExamples, CascadeRows, fit_cascade
from nbreplay.estimators.slates.estimators import PREFIX
from nbreplay.policies.fixed.basic import Uniform
from nbreplay.policies.sampling.slates import SlateChoice
from nbreplay.policies.specs import parse_spec
from nbreplay.replay.engine.outcomes import REWARD
from nbreplay.replay.engine.runner import PolicyRunner
from nbreplay.replay.engine.study import Study


def needs_cascade(study: Study, runner: PolicyRunner) -> bool:
    kinds = (spec.kind for spec in study.estimation.specs_for(runner))
    cascades = any(kind.needs_model and kind.weighting == PREFIX for kind in kinds)
    return cascades and not runner.traits.is_logger


def fit_cascades(study: Study, runner: PolicyRunner) -> dict[str, Floats]:
    """The coefficients for each outcome. A user's own predictions of the reward are Q as they are.

    A learner changes as it goes, so its model is that of the uniform policy. Any model leaves the
    estimate unbiased.
    """
    log, folds = study.log, Folds(study.log)
    if runner.learner:
        runner = PolicyRunner(parse_spec(Uniform(), runner.label), log, runner.seed)
    given = REWARD if study.settings.reward_model.column else None
    models = {k: each.model for k, each in study.outcomes.items() if each.model and k != given}
    examples: dict[str, list[CascadeExamples]] = {key: [] for key in models}
    for batch in log.sample(runner.reads) if models else ():
        decisions = runner.play(batch, study.rule.plan(batch, runner.seed), ranked=True)
        choice = SlateChoice(batch, Impressions(batch, log.layout), decisions)
        for key, model in models.items():
            reward, predicted = batch.reward, model.predict(batch)
            if key == REWARD:
                predicted = predicted - log.costs[batch.candidates]
            else:
                reward = numbers(batch.frame[key])
            rows = CascadeRows.of(predicted, choice)
            examples[key].append(CascadeExamples(rows, reward, batch.weight, folds(batch)))
    return {key: fit_cascade(each, study.estimation.facts.slots) for key, each in examples.items()}
