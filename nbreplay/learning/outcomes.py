"""What learners are trained toward: the reward, and the room that is left under each guardrail."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nbreplay.arrays import Floats, numbers
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.estimators.models.registry import ModelSpec, parse_reward_model
from nbreplay.replay.engine.outcomes import REWARD, keys_of, outcomes_of
from nbreplay.replay.guardrails import guardrails_of


@dataclass(frozen=True)
class _Sum:
    """A constant plus multiples of some outcomes."""

    constant: float
    times: dict[str, float]


class TrainingOutcomes:
    """The reward before costs, and then each guardrail's slack, each scaled to lie from 0 to 1.

    A slack is a sum of a row's metrics, whose mean under a policy is at least 0 just if that
    policy keeps within the guardrail.

    Attributes:
        low, span: [outcomes] what they are scaled by.
    """

    def __init__(
        self,
        log: Log,
        model: ModelSpec,
        limits: tuple[float, float] | None,
        margins: Mapping[str, float],
    ) -> None:
        self._outcomes = outcomes_of(log, limits)
        self._sums = [_Sum(0.0, {REWARD: 1.0})]
        metrics = {metric.name: metric for metric in log.layout.metrics}
        for name, guardrail in guardrails_of(log.source, margins).items():
            top, *bottom = keys_of(log, metrics[name])
            level = self._outcomes[top].mean
            level /= (self._outcomes[bottom[0]].mean or 1.0) if bottom else 1.0
            sign = -1.0 if guardrail.lower_is_better else 1.0
            allowed = guardrail.margin * abs(level) - sign * level
            if bottom:
                sign_of_bottom = np.sign(self._outcomes[bottom[0]].mean) or 1.0
                times = {top: sign * sign_of_bottom, bottom[0]: allowed * sign_of_bottom}
                self._sums.append(_Sum(0.0, times))
            else:
                self._sums.append(_Sum(allowed, {top: sign}))
        self._keys = list(dict.fromkeys(key for each in self._sums for key in each.times))
        ends = np.array([self._ends(each) for each in self._sums])
        self.low, self.span = ends[:, 0], np.where(ends[:, 1] > ends[:, 0], np.ptp(ends, axis=1), 1)
        of_metrics = model if model.is_built_in else parse_reward_model("ridge")
        self._costs = log.costs
        self._models = {
            key: model.fit(log, self._outcomes[key].gross)
            if key == REWARD
            else of_metrics.fit(log.with_reward(key), self._outcomes[key].gross)
            for key in self._keys
            if not log.layout.is_full_information
        }

    def __len__(self) -> int:
        return len(self._sums)

    @property
    def reads(self) -> list[str]:
        """The raw columns that it needs in each batch."""
        return [*(self._models[REWARD].reads if self._models else ()), *filter(None, self._keys)]

    def _ends(self, each: _Sum) -> Floats:
        parts = (
            np.sort(times * np.array(self._outcomes[k].gross)) for k, times in each.times.items()
        )
        return np.asarray(each.constant + sum(parts))

    def seen(self, batch: Batch) -> Floats:
        """[n, outcomes] those of the logged actions."""
        own = {k: numbers(batch.frame[k]) if k else batch.gross_reward for k in self._keys}
        return self._scaled(own)

    def predicted(self, batch: Batch) -> Floats:
        """[n, K, outcomes] by models that never saw these rows, or as a table has them all."""
        if batch.all_rewards.size:
            known = {key: batch.with_reward(key).all_rewards for key in self._keys if key}
            return self._scaled(known | {REWARD: batch.all_rewards + self._costs[batch.candidates]})
        return self._scaled({key: model.predict(batch) for key, model in self._models.items()})

    def _scaled(self, values: Mapping[str, Floats]) -> Floats:
        sums = [
            each.constant + sum(times * values[key] for key, times in each.times.items())
            for each in self._sums
        ]
        return np.asarray((np.stack(sums, axis=-1) - self.low) / self.span)
