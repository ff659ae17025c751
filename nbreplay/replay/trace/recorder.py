"""Writes a run's tables while the engine goes through the log."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from nbreplay.arrays import Floats, Ints
from nbreplay.data.batch import Batch
from nbreplay.data.clusters import find_clusters
from nbreplay.data.source import ROW
from nbreplay.errors import require
from nbreplay.policies.fixed.basic import Logged
from nbreplay.policies.sampling.sampler import ReplayPlan
from nbreplay.policies.specs import parse_spec
from nbreplay.replay.engine.loop import Engine
from nbreplay.replay.engine.outcomes import keys_of
from nbreplay.replay.engine.runner import PolicyRunner
from nbreplay.replay.engine.runs import AnnotatedBatch, RunOutput
from nbreplay.replay.engine.study import Study
from nbreplay.replay.trace.manifest import METRIC_PREFIX
from nbreplay.replay.trace.parts import Parts
from nbreplay.replay.trace.regret import EstimatedRegret, ExactRegret, RegretAgainstLogger
from nbreplay.replay.trace.scores import about_choice, actions_to_keep, candidate_scores
from nbreplay.storage.array_file import Arrays
from nbreplay.tables import distinct_names


class Tracing:
    """What all groups' recorders share.

    Args:
        clusters, kept: `clusters` and `explain_actions` of `nbreplay.evaluate`.

    Attributes:
        exact: whether the log has ground truth.
        against_logger: whether regret is measured against the logging policy.
        metrics: each column that a metric reads, with its key among the outcomes.
        columns: the log's columns of single values, each with its name in the run.
    """

    def __init__(self, study: Study, clusters: int | None, kept: int | None) -> None:
        log, schema = study.log, study.log.source.schema
        log.require_actions("--out")
        require(kept is None or kept >= 0, "--explain-actions must not be negative.")
        usual = actions_to_keep(log.statistics.rows, log.shape.most_candidates)
        self.kept, self.clusters = usual if kept is None else kept, find_clusters(log, clusters)
        truth = log.layout.named(["expected_rewards", "all_rewards"])
        self.exact = bool(truth)
        has_best = study.estimation.weighting.of_actions and not log.has_too_many_pairs
        self.against_logger = not truth and not has_best
        self.metrics = {
            column: key
            for metric in log.layout.metrics
            for column, key in zip(metric.columns, keys_of(log, metric), strict=True)
        }
        self.model = None if truth or study.modelled or self.against_logger else study.fit_model()
        self.logger = PolicyRunner(parse_spec(Logged(), "logged"), log, 0)
        plain = [
            name
            for name in log.source.whole_columns
            if not schema[name].is_nested() and schema[name] not in (pl.Null, pl.Object, pl.Binary)
        ]
        self.columns = distinct_names(plain, taken=("run", "row", "stored_row"))
        readers = (self.clusters, self.model, self.logger)
        self.reads = (*plain, *truth, *(c for each in readers if each for c in each.reads))


class Recorder:
    """The observer that writes the trace.

    Attributes:
        parts: where the tables go, for the present task.
        state: each user's `visits` so far, and the `span`: the most that one reward can change a
            row's regret by, before it is weighted.
    """

    parts: Parts

    def __init__(self, tracing: Tracing, engine: Engine) -> None:
        self._tracing = tracing
        self._engine = engine
        self.reads = tracing.reads
        self.needs_all_candidates = not engine.log.has_too_many_pairs
        study = engine.study
        self.state: Arrays = {
            "visits": np.zeros(len((study.warm or study.log).users or ()), dtype=np.int64),
            "span": np.array(0.0 if tracing.exact else study.rewards.high - study.rewards.low),
        }

    def on_warm_start(self, batch: Batch) -> None:
        if self.state["visits"].size:
            self._visit(batch)

    def _visit(self, batch: Batch) -> Ints:
        """How many impressions each row's user had before this one."""
        starts = batch.row == batch.first_row
        users = batch.user[starts]
        order = np.argsort(users, kind="stable")
        visit, grouped = self.state["visits"][users], users[order]
        visit[order] += np.arange(len(users)) - grouped.searchsorted(grouped)
        np.add.at(self.state["visits"], users, 1)
        return np.asarray(visit[starts.cumsum() - 1])

    def on_batch(self, annotated: AnnotatedBatch, plan: ReplayPlan) -> None:
        batch, log, tracing = annotated.batch, self._engine.log, self._tracing
        self._measure: ExactRegret | EstimatedRegret | RegretAgainstLogger
        if tracing.exact:
            self._measure = ExactRegret(annotated)
            self.state["span"][...] = max(self.state["span"], self._measure.span)
        elif tracing.against_logger:
            self._measure = RegretAgainstLogger(annotated, self._engine.study)
        else:
            model, study = tracing.model, self._engine.study
            predicted = study.predict(model, batch) if model else annotated.predicted
            assert predicted is not None
            self._measure = EstimatedRegret(annotated, predicted, log.mean_reward)
        logger = annotated.play(tracing.logger, plan)
        nobody = pl.repeat(None, len(batch), dtype=pl.Int64, eager=True)
        self._shared = pl.DataFrame(
            {
                "row": batch.row,
                "user": log.users.ids.gather(batch.user) if log.users else nobody,
                "visit": self._visit(batch) if log.users else nobody,
                "unit": batch.unit,
                "log_cluster": tracing.clusters(batch),
                "slot": batch.slot,
                "offered": log.offered(batch),
                "action": log.actions.ids.gather(batch.action),
                "reward": batch.reward,
                "propensity": batch.propensity,
                "events": batch.weight,
                "logged_regret": self._measure(logger, batch.logged).regret,
            }
        )
        if self._engine.group.keeps_log:
            copies = [_portable(batch.frame[c]).alias(new) for c, new in tracing.columns.items()]
            numbers = [pl.Series("row", batch.row), batch.frame[ROW].alias("stored_row")]
            self.parts.add("log", pl.DataFrame([*numbers, *copies]))

    def on_decisions(
        self, annotated: AnnotatedBatch, repeat: int, outputs: Sequence[RunOutput]
    ) -> None:
        batch, actions = annotated.batch, self._engine.log.actions.ids
        for (index, runner), output in zip(
            self._engine.first_repeats.items(), outputs, strict=True
        ):
            out = output.decisions
            chosen = batch.logged if runner.traits.is_logger else out.chosen
            action = pl.Series(batch.candidates[np.arange(len(batch)), chosen])
            own = pl.Series(out.cluster).replace(-1, None).cast(pl.String)
            regrets = vars(self._measure(output, chosen))
            label = pl.lit(runner.label).alias("policy")
            self.parts.add(
                f"trace/{index}",
                self._shared.select(
                    label,
                    pl.all(),
                    repeat=pl.lit(repeat, pl.Int32),
                    cluster=own if runner.traits.finds_clusters else pl.col("log_cluster"),
                    chosen=actions.gather(action.set(pl.Series(chosen < 0), None)),
                    accepted=out.accepted,
                    probability=out.probability,
                    **{name: pl.Series(v, nan_to_null=True) for name, v in regrets.items()},
                    **about_choice(batch, out),
                    **self._metrics(annotated, output, chosen),
                ),
            )
            if repeat == 0:
                scores = candidate_scores(batch, output, chosen, actions, self._tracing.kept)
                self.parts.add(f"scores/{index}", scores.select(label, pl.all()))

    def _metrics(
        self, annotated: AnnotatedBatch, output: RunOutput, chosen: Ints
    ) -> dict[str, Floats]:
        """The columns that take the place of the reward's in a report on a metric."""
        found: dict[str, Floats] = {}
        for place, outcome in enumerate(self._tracing.metrics.values()):
            own = RegretAgainstLogger(annotated, self._engine.study, outcome)(output, chosen)
            found |= {"gap": own.gap, "reach": own.reach, "unsupported": own.unsupported}
            found |= {f"value_{place}": own.value, f"regret_{place}": own.regret}
        return {METRIC_PREFIX + name: values for name, values in found.items()}


def _portable(column: pl.Series) -> pl.Series:
    """As types that every reader of Parquet knows, and that are alike in every batch."""
    odd = column.dtype in (pl.Categorical, pl.Enum, pl.Int128)
    return column.cast(pl.String) if odd else column
