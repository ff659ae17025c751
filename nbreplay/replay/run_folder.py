"""`evaluate --out`: a finished pass, as a folder that appears whole or not at all."""

import platform
from collections import defaultdict
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl

from nbreplay.data.sources.fingerprint import content_digest
from nbreplay.estimators.slates.position_bias import POSITION
from nbreplay.replay.engine.loop import Engine
from nbreplay.replay.engine.outcomes import REWARD
from nbreplay.replay.execution.checkpoint import Checkpoint, Progress, partial_folder
from nbreplay.replay.execution.identity import LOG
from nbreplay.replay.execution.tasks import TRACE
from nbreplay.replay.options import Options
from nbreplay.replay.results.result import Result
from nbreplay.replay.results.values import PolicyValues
from nbreplay.replay.setup.command import command_line, plain_options
from nbreplay.replay.trace.manifest import (
    RUN_FORMAT,
    ClusterRecord,
    LogRecord,
    Manifest,
    Measure,
    MetricRecord,
)
from nbreplay.replay.trace.parts import join_parts
from nbreplay.replay.trace.recorder import Tracing
from nbreplay.storage.atomic import whole_folder
from nbreplay.storage.guard import Folder
from nbreplay.storage.layouts import PARTS, RUN_ENTRIES, is_run
from nbreplay.storage.paths import PathLike, paths_of

_LIBRARIES = ("nbreplay", "numpy", "numba", "polars", "pyarrow", "scipy", "torch")
TAKEN = "{} already holds a run. Name another folder, or replace it with --force."


def run_output(out: PathLike | None) -> Folder | None:
    """For the guard."""
    return None if out is None else Folder(out, "run", RUN_ENTRIES, is_run(Path(out)))


def write_run(
    engine: Engine,
    tracing: Tracing,
    progress: Progress,
    result: Result,
    call: tuple[Any, Any, Options],
    inputs: Sequence[str],
    checkpoint: Checkpoint | None,
) -> None:
    """Make the folder from a finished pass, whose parts lie in its `partial_folder`.

    Args:
        call: the log, the policies and the options, as they were given.
        inputs: as the manifest keeps them.
    """
    (log, policies, options), opened, layout = call, engine.log, engine.log.layout
    out = options.output.out
    source, tables = partial_folder(out) / PARTS, defaultdict[str, list[Path]](list)
    for group in progress.groups:
        for table, names in group.parts.items():
            tables[table] += [source / name for name in names]
    identity, clusters = checkpoint.identity.values if checkpoint else {}, tracing.clusters
    clustering = [r.label for r in engine.first_repeats.values() if r.traits.finds_clusters]
    span = float(progress.snapshots[0][f"{TRACE}span"])
    with whole_folder(out, RUN_ENTRIES, within=source) as folder:
        for table, parts in tables.items():
            join_parts(parts, folder / f"{table}.parquet", checkpoint.listed if checkpoint else ())
        pl.DataFrame({"action": opened.actions.ids}).write_parquet(folder / "actions.parquet")
        Manifest(
            format=RUN_FORMAT,
            versions={"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
            command=command_line(log, policies, options),
            options=plain_options(options) | {"explain_actions": tracing.kept},
            log=LogRecord(
                paths=paths_of(log),
                fingerprint=identity.get(LOG) or content_digest(opened.stored),
                roles={role: name for role, name in layout.columns.items() if name},
                features=None if layout.features is None else list(layout.features),
                columns=tracing.columns,
            ),
            measure=_measure(engine, tracing, span),
            clusters=ClusterRecord(clusters.origin, clusters.traits, clustering),
            result=result,
            identity=identity,
            inputs=list(inputs),
            folder=str(Path(out).resolve()),
        ).write(folder)


def _measure(engine: Engine, tracing: Tracing, span: float) -> Measure:
    study, layout = engine.study, engine.log.layout
    values = [PolicyValues(engine, index) for index in engine.runs]
    heavy, errors, bias = [], [], study.estimation.position_bias
    if not study.estimation.weighting.of_actions:
        weights = (each.tallies()[0].weights for each in values)
        heavy = [each.heavy * study.estimation.weighting.rows_together for each in weights]
    if bias and study.estimation.weighting.name == POSITION and not tracing.exact:
        errors = [bias.error(each.bias_gradient([REWARD])) for each in values]
    outcomes = {column: study.outcomes[key] for column, key in tracing.metrics.items()}
    return Measure(
        exact=tracing.exact,
        span=span,
        slates=engine.log.statistics.slots > 1,
        weighted=bool(layout.named(["weight", "slate_reward"])),
        against_logger=tracing.against_logger,
        marginals=layout.has_slot_propensities,
        heavy_weights=heavy,
        bias_errors=errors,
        metrics={
            column: MetricRecord(each.rewards.high - each.rewards.low, each.mean)
            for column, each in outcomes.items()
        },
    )
