"""A run's sums that no estimator keeps: checks of loggers, categories and a judge, and bounds."""

from nbreplay.estimators.accumulators.base import Accumulator, Parts
from nbreplay.estimators.catalogue.estimators import CategoryCheck
from nbreplay.estimators.catalogue.weighting import CATEGORY
from nbreplay.estimators.judged.sums import JudgeSums
from nbreplay.estimators.loggers import LoggerSums
from nbreplay.estimators.observations import ACTION
from nbreplay.estimators.support import SupportBounds
from nbreplay.replay.engine.outcomes import REWARD, View
from nbreplay.replay.engine.runner import PolicyRunner
from nbreplay.replay.engine.runs import AnnotatedBatch, RunOutput
from nbreplay.replay.engine.study import Study


class SideSums(Accumulator):
    """All but the judge's rest on the weights of single actions.

    Attributes:
        by_logger: the reward's scores, where the log has several loggers.
        categories: by whether the estimator that it checks has a reward model.
        judged: where a judge scores the rows.
        bounds: by outcome, where each row's unsupported actions are known.
    """

    def __init__(self, study: Study, runner: PolicyRunner) -> None:
        self.by_logger: LoggerSums | None = None
        self.categories: dict[bool, CategoryCheck] = {}
        self.judged: JudgeSums | None = None
        self.bounds: dict[str, SupportBounds] = {}
        log, estimation, traits = study.log, study.estimation, runner.traits
        weightings = estimation.weightings_for(runner)
        weighs = study.rule.acceptance.needs_probabilities
        if log.correction and weighs:
            self.judged = JudgeSums(log.correction, log.layout)
        if ACTION not in weightings or traits.is_logger or not weighs or log.layout.has_pairs:
            return
        self._mean = log.mean_reward
        self._modelled = estimation.uses_model(ACTION) and traits.knows_all_actions
        if log.shape.loggers:
            self.by_logger = LoggerSums(estimation.facts.loggers, study.rewards)
        for spec in estimation.specs_of(CATEGORY) if CATEGORY in weightings else ():
            modelled = spec.kind.needs_model
            self.categories[modelled] = CategoryCheck(log.mean_reward, modelled)
        error = study.settings.model_error
        if traits.knows_all_actions and (log.layout.get("logging_probs") or error is not None):
            self.bounds = {
                key: SupportBounds(each.rewards, each.mean, error if key == REWARD else None)
                for key, each in study.outcomes.items()
            }

    def _parts(self) -> Parts:
        checks: Parts = {"by_logger": self.by_logger, "categories": self.categories}
        return checks | {"bounds": self.bounds, "judged": self.judged}

    def add(self, annotated: AnnotatedBatch, output: RunOutput) -> None:
        if self.judged:
            self.judged.add(annotated.batch, output.rows)
        if not (self.by_logger or self.categories or self.bounds):
            return
        rows = output.views[View(REWARD, ACTION)].rows
        if self.by_logger:
            self.by_logger.add(rows, rows.scores(self._mean, self._modelled))
        for check in self.categories.values():
            check.add(output.views[View(REWARD, CATEGORY)].rows, rows)
        missing, shares = annotated.events[ACTION].missing, None
        if self.bounds and missing is not None:
            shares = output.decisions.distribution * missing
        for key, bounds in self.bounds.items():
            predicted = annotated.outcomes[key].predicted if self._modelled else None
            own = output.views[View(key, ACTION)].rows
            bounds.add(own, output.missing[ACTION], shares, predicted)
