"""`draw`: a bandit log from a table with every outcome, to test an estimator against the truth."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from nbreplay.arrays import Floats, lists_of
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.data.schema.footer import Written, write_log
from nbreplay.data.schema.roles import Layout, unused_name
from nbreplay.errors import require
from nbreplay.kernels.random import Stream
from nbreplay.policies.sampling.sampler import ReplayPlan
from nbreplay.policies.specs import parse_specs
from nbreplay.replay.engine.runs import AnnotatedBatch, RunOutput
from nbreplay.replay.evaluation import Evaluation
from nbreplay.replay.options import Options
from nbreplay.replay.trace.origins import inputs_of
from nbreplay.storage.arguments import plain_arguments
from nbreplay.storage.guard import guard_outputs
from nbreplay.storage.paths import PathLike

_NEW_ROLES = ("action", "reward", "propensity", "logging_probs")


@plain_arguments
def draw(
    table: Any,
    output: PathLike,
    policy: Any = None,
    *,
    load_policy: Any = None,
    decisions: Any = None,
    floor: float = 0.0,
    temperature: float | None = None,
    seed: int = 0,
    map: Mapping[str, str] | None = None,
    features: Sequence[str] | None = None,
    items: Any = None,
    where: str | None = None,
) -> Written:
    """Write the log that a policy would have left on a table with every outcome.

    Each row keeps one action's reward, and the table's as `expected_rewards`. The arguments that
    are not explained here are those of `evaluate`.

    Args:
        policy: the logger, unless `load_policy` or `decisions` gives it. By default it is uniform.
        floor: the share of uniform exploration that is mixed into its probabilities.

    Examples:
        >>> table = {"small": [1, 0, 1, 0] * 100, "large": [1] * 400, "hard": [0, 1] * 200}
        >>> log = nbreplay.import_table(
        ...     table, "table.parquet", full_information=["small", "large"], features=["hard"]
        ... ).path
        >>> nbreplay.draw(log, "drawn.parquet", "constant,action=large", floor=0.2).rows
        400
    """
    keywords = dict(locals())
    for own in ("table", "output", "policy", "floor"):
        del keywords[own]
    require(0 <= floor <= 1, "--floor must be a share from 0 to 1, such as 0.05.")
    options = Options.of(**keywords, frozen=load_policy is not None, price=0.0)
    if policy is None:
        policy = "uniform" if load_policy is None and decisions is None else ()
    guard_outputs([output], inputs_of(table, policy, options))
    evaluation = Evaluation(table, (), options, parse_specs(policy), detailed=True, compare=False)
    log = evaluation.opened_log
    require(
        log.layout.is_full_information,
        f"{log.name}: draw needs every outcome. Import the table with --full-information.",
    )
    engine = evaluation.engine
    require(len(engine.runs) == 1, "a log has one logger. Name one policy.")
    logger = _Logger(log, floor, seed)

    def frames() -> Iterator[pl.DataFrame]:
        for _ in engine.steps([logger]):
            yield from logger.frames
            logger.frames.clear()

    rows = write_log(output, frames(), logger.layout)
    return Written(str(output), rows, log.action_count, log.warnings())


class _Logger:
    """The observer that draws an action from the policy's probabilities, and keeps the rows.

    A policy with random scores gives its probabilities under one draw of them. The action is drawn
    from those very numbers, so they are its true propensities.
    """

    needs_all_candidates = True

    def __init__(self, log: Log, floor: float, seed: int) -> None:
        self._log, self._floor, self._noise = log, floor, Stream(seed, "logger")
        self.reads, self.frames = tuple(log.own_columns), list[pl.DataFrame]()
        self._names = {role: unused_name(role, self.reads) for role in _NEW_ROLES}

    @property
    def layout(self) -> Layout:
        own = self._log.own_layout
        roles = own.stored_roles | self._names
        roles["expected_rewards"] = roles.pop("all_rewards")
        return replace(own, columns=roles, logging=None)

    def on_warm_start(self, batch: Batch) -> None:
        pass

    def on_batch(self, annotated: AnnotatedBatch, plan: ReplayPlan) -> None:
        pass

    def on_decisions(
        self, annotated: AnnotatedBatch, repeat: int, outputs: Sequence[RunOutput]
    ) -> None:
        batch = annotated.batch
        odds = self._odds(batch, outputs[0].decisions.distribution)
        ends = odds.cumsum(axis=1)
        place = (self._noise.uniform(batch.row, 1) * ends[:, -1:] > ends).sum(axis=1)
        at = np.arange(len(batch)), place
        rewards = batch.frame[self._log.layout.columns["all_rewards"]].alias("")
        new = {
            "action": self._log.actions.ids.gather(batch.candidates[at]),
            "reward": rewards.cast(pl.List(pl.Float64)).list.get(pl.Series(place)),
            "propensity": pl.Series(odds[at]),
            "logging_probs": lists_of(pl.Series(odds[batch.offered]), batch.count),
        }
        named = (values.alias(self._names[role]) for role, values in new.items())
        self.frames.append(batch.frame[list(self.reads)].with_columns(named))

    def _odds(self, batch: Batch, shares: Floats) -> Floats:
        """Where the policy's action is not on offer, the choice is uniform."""
        own = (1 - self._floor) * shares
        rest = (1 - own.sum(axis=1, keepdims=True)).round(12).clip(0)
        return np.asarray((own + rest * batch.offered / batch.count[:, None]).clip(max=1))
