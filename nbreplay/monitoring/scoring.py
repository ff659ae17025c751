"""The observer that turns the engine's decisions on new rows into the monitor's sums."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from nbreplay.arrays import Floats, Mask
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.errors import InputError
from nbreplay.estimators.design.sequences import RunningMean
from nbreplay.estimators.figures import apart_from
from nbreplay.monitoring.model import EarlierModel
from nbreplay.monitoring.sequences import LOGGER, VALUE, WEIGHT, PolicyScores, key, scores_by_key
from nbreplay.monitoring.state import Outcome, Record
from nbreplay.policies.sampling.sampler import ReplayPlan
from nbreplay.replay.engine.outcomes import REWARD
from nbreplay.replay.engine.runs import AnnotatedBatch, RunOutput

_ROUNDING = 1 + 1e-6


class Scorer:
    """It adds one step's rows to the record.

    An event is a row, or the mean of an impression's rows, which do not count as independent.

    Attributes:
        weights, rewards: the sums of these rows alone, for the checks of the logger's health.
        shares: [policies, actions] the summed probability of each action, where it had support.
        missing: by feature, the rows that lack it.
    """

    def __init__(self, record: Record, log: Log, models: Sequence[EarlierModel]) -> None:
        self._record, self._log, self._models = record, log, models
        self.reads = tuple(column for model in models for column in model.reads)
        self.needs_all_candidates = bool(models)
        self.weights = defaultdict[int, RunningMean](lambda: RunningMean(centre=1.0))
        self.rewards, self.missing = RunningMean(), Counter[str]()
        self.shares = np.zeros((len(record.policies), len(log.actions)))

    def on_warm_start(self, batch: Batch) -> None:
        """There is none."""

    def on_batch(self, annotated: AnnotatedBatch, plan: ReplayPlan) -> None:
        if (gaps := annotated.batch.gaps).size:
            counts = gaps.sum(axis=0).tolist()
            self.missing.update(dict(zip(self._log.layout.feature_columns, counts, strict=True)))

    def on_decisions(
        self, annotated: AnnotatedBatch, repeat: int, outputs: Sequence[RunOutput]
    ) -> None:
        batch, record = annotated.batch, self._record
        starts = np.flatnonzero(batch.row == batch.first_row)
        lengths = np.diff(starts, append=len(batch))
        size = np.repeat(1 / lengths, lengths)

        def by_event(scores: Floats) -> Floats:
            return np.add.reduceat(scores, starts) / lengths

        for index, output in enumerate(outputs):
            self._check_weights(batch, index, output.rows.weight)
            self._add_choices(annotated, index, outputs, size)
            if not output.is_logger:
                # What a policy does outside the support brings no weight, and is added for it.
                weights = by_event(output.rows.weight + output.unsupported)
                self.weights[index].add(weights)
                record.means.setdefault(key(WEIGHT, index), RunningMean(centre=1.0)).add(weights)
        for number, outcome in enumerate(record.outcomes):
            values = self._scaled(annotated, outcome)
            policies = self._scores(batch, number, values, outputs)
            for name, scores in scores_by_key(record, number, values, policies):
                record.means.setdefault(name, RunningMean()).add(by_event(scores))
            if outcome.key == REWARD:
                self.rewards.add(by_event(values))

    def _check_weights(self, batch: Batch, index: int, weights: Floats) -> None:
        bound = self._record.max_weight
        if bound is not None and (row := _first(weights > bound * _ROUNDING)) is not None:
            raise InputError(
                f"{batch.location(row)}: the weight of {self._record.policies[index].label!r} is "
                f"{apart_from(weights[row], bound)}, which is over --max-weight {bound:g}. Mend "
                "that propensity, or start a new --state with 1 over the smallest that is possible."
            )

    def _scaled(self, annotated: AnnotatedBatch, outcome: Outcome) -> Floats:
        batch, net = annotated.batch, annotated.outcomes[outcome.key].logger.reward
        gross, (low, high) = batch.gross_reward if outcome.key == REWARD else net, outcome.gross
        if (row := _first((gross < low) | (gross > high))) is not None:
            flag = f"--metric {outcome.key}=LOW:HIGH" if outcome.key else "--reward-range LOW HIGH"
            raise InputError(
                f"{batch.location(row)}: column {outcome.key or self._log.layout.get('reward')!r} "
                f"is {gross[row]:.15g}, which is outside {low:.15g} to {high:.15g}. Mend it, or "
                f"state what is possible with {flag}, under a new --state if rows were added."
            )
        return (net - outcome.net.low) / (outcome.net.high - outcome.net.low)

    def _scores(
        self, batch: Batch, number: int, values: Floats, outputs: Sequence[RunOutput]
    ) -> list[PolicyScores]:
        earlier = self._record.means.get(key(VALUE, LOGGER, number))
        level, predicted = earlier.centre if earlier else 0.0, None
        if self._models:
            predicted = self._models[number].predict(batch)
            self._models[number].learn(batch, values)
        if predicted is not None:
            predicted = np.where(batch.offered, predicted, 0).clip(0, 1)
        found = []
        for output in outputs:
            weight, by_model = output.rows.weight, values if output.is_logger else None
            if predicted is not None and output.distribution is not None and by_model is None:
                direct = np.einsum("nk,nk->n", output.distribution, predicted)
                by_model = direct + weight * (values - batch.at_logged(predicted))
            found.append(PolicyScores(weight, by_model, level + weight * (values - level)))
        return found

    def _add_choices(
        self, annotated: AnnotatedBatch, index: int, outputs: Sequence[RunOutput], size: Floats
    ) -> None:
        """`size` is each row's share of its event."""
        batch, watched = annotated.batch, self._record.policies[index]
        own, reference = outputs[index], outputs[self._record.reference]
        apart = np.abs(own.rows.weight - reference.rows.weight) * batch.propensity
        if own.distribution is None or reference.distribution is None:
            apart = np.ones(len(batch)) * (own is not reference)
        else:
            apart += np.abs(own.distribution - reference.distribution).sum(axis=1)
        # A policy that repeats the propensities is the logger only if those are right.
        apart += own.is_logger != reference.is_logger
        watched.apart += float(size @ apart)
        if own.is_logger:
            return
        watched.unsupported += float(size @ own.unsupported)
        if own.distribution is not None and not self._log.has_logging_probs:
            missing = annotated.headline_events.missing
            cells = batch.offered if missing is None else batch.offered & ~missing
            shares = (own.distribution * size[:, None])[cells]
            self.shares[index] += np.bincount(batch.candidates[cells], shares, self.shares.shape[1])


def _first(is_wrong: Mask) -> int | None:
    return int(is_wrong.argmax()) if is_wrong.any() else None
