"""Writes a run's tables while the engine goes through the log."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl

from nbreplay.data.arrays import Ints
from nbreplay.data.batch import Batch
from nbreplay.data.clusters import Clusters
from nbreplay.data.source import ROW
from nbreplay.data.table_file import TableFile
from nbreplay.policies.fixed import Logged
from nbreplay.policies.sampler import Plan
from nbreplay.policies.specs import parse_spec
from nbreplay.replay.engine import Engine
from nbreplay.replay.players import Player
from nbreplay.replay.runs import Scene, Step
from nbreplay.replay.trace.regret import EstimatedRegret, ExactRegret
from nbreplay.replay.trace.scores import about_choice, candidate_scores
from nbreplay.tables import distinct_names


class Recorder:
    """
    Args:
        files: closes the tables.
        kept: how many candidates' scores a row keeps.

    Attributes:
        exact: whether the log has ground truth.
        span: the most that one reward can change a row's regret by, before it is weighted.
        columns: the log's columns of single values, each with its name in the run.
    """

    def __init__(
        self, engine: Engine, folder: Path, files: ExitStack, clusters: Clusters, kept: int
    ) -> None:
        self._engine, self._clusters, self._kept, log = engine, clusters, kept, engine.log
        truth, schema = log.layout.named(["expected_rewards"]), log.source.schema
        self.exact = bool(truth)
        self.span = 0.0 if truth else engine.rewards.high - engine.rewards.low
        self._model = None if truth or engine.fit else engine.fit_model()
        self._logger = Player(parse_spec(Logged(), "logged"), log, 0)
        plain = [
            name
            for name in log.source.whole_columns
            if not schema[name].is_nested() and schema[name] not in (pl.Null, pl.Object, pl.Binary)
        ]
        self.columns = distinct_names(plain, taken=("run", "row", "stored_row"))
        readers = (clusters, self._model, self._logger.fixed)
        self.reads = (*plain, *truth, *(c for each in readers if each for c in each.reads))
        self._visits = np.zeros(len((engine.warm or log).users or ()), dtype=np.int64)

        def table(name: str) -> TableFile:
            return files.enter_context(TableFile(folder / f"{name}.parquet"))

        places = range(len(engine.runs))
        self._log_table = table("log")
        self._traces = [table(f"trace/{place}") for place in places]
        self._scores = [table(f"scores/{place}") for place in places]
        pl.DataFrame({"action": log.actions.ids}).write_parquet(folder / "actions.parquet")

    def meet(self, batch: Batch) -> None:
        if self._visits.size:
            self._visit(batch)

    def _visit(self, batch: Batch) -> Ints:
        """How many impressions each row's user had before this one."""
        starts = batch.row == batch.first_row
        users = batch.user[starts]
        order = np.argsort(users, kind="stable")
        visit, grouped = self._visits[users], users[order]
        visit[order] += np.arange(len(users)) - grouped.searchsorted(grouped)
        np.add.at(self._visits, users, 1)
        return np.asarray(visit[starts.cumsum() - 1])

    def begin(self, scene: Scene, plan: Plan) -> None:
        batch, log = scene.batch, self._engine.log
        self._measure: ExactRegret | EstimatedRegret
        if self.exact:
            self._measure = ExactRegret(scene)
            self.span = max(self.span, self._measure.span)
        else:
            predicted = self._engine.predict(self._model, batch) if self._model else scene.predicted
            assert predicted is not None
            self._measure = EstimatedRegret(scene, predicted, log.mean_reward)
        logger = scene.step(self._logger, plan)
        nobody = pl.repeat(None, len(batch), dtype=pl.Int64, eager=True)
        self._shared = pl.DataFrame(
            {
                "row": batch.row,
                "user": log.users.ids.gather(batch.user) if log.users else nobody,
                "visit": self._visit(batch) if log.users else nobody,
                "unit": batch.unit,
                "log_cluster": self._clusters(batch),
                "slot": batch.slot,
                "offered": batch.count,
                "action": log.actions.ids.gather(batch.action),
                "reward": batch.reward,
                "propensity": batch.propensity,
                "events": batch.weight,
                "logged_regret": self._measure(logger, batch.logged).regret,
            }
        )
        copies = [_portable(batch.frame[name]).alias(new) for name, new in self.columns.items()]
        numbers = [pl.Series("row", batch.row), batch.frame[ROW].alias("stored_row")]
        self._log_table.add(pl.DataFrame([*numbers, *copies]))

    def see(self, scene: Scene, repeat: int, steps: Sequence[Step]) -> None:
        batch, actions = scene.batch, self._engine.log.actions.ids
        for place, step in enumerate(steps):
            player, out = self._engine.runs[place][repeat].player, step.decisions
            chosen = batch.logged if isinstance(player.policy, Logged) else out.chosen
            index = pl.Series(batch.candidates[np.arange(len(batch)), chosen])
            own = pl.Series(out.cluster).replace(-1, None).cast(pl.String)
            regrets = vars(self._measure(step, chosen))
            label = pl.lit(player.label).alias("policy")
            self._traces[place].add(
                self._shared.select(
                    label,
                    pl.all(),
                    repeat=pl.lit(repeat, pl.Int32),
                    cluster=own if player.has_clusters else pl.col("log_cluster"),
                    chosen=actions.gather(index.set(pl.Series(chosen < 0), None)),
                    accepted=out.accepted,
                    probability=out.probability,
                    **{name: pl.Series(v, nan_to_null=True) for name, v in regrets.items()},
                    **about_choice(batch, out),
                )
            )
            if repeat == 0:
                scores = candidate_scores(batch, step, chosen, actions, self._kept)
                self._scores[place].add(scores.select(label, pl.all()))


def _portable(column: pl.Series) -> pl.Series:
    """As types that every reader of Parquet knows, and that are alike in every batch."""
    odd = column.dtype in (pl.Categorical, pl.Enum, pl.Int128)
    return column.cast(pl.String) if odd else column
