"""`evaluate --out`: the pass over the log, into a folder that appears whole or not at all."""

import platform
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Any

from nbreplay.data.clusters import find_clusters
from nbreplay.data.fingerprint import column_digests, digest
from nbreplay.data.outputs import refuse_overwrite, whole_folder
from nbreplay.data.source import PathLike
from nbreplay.errors import require
from nbreplay.replay.engine import Engine, Watcher
from nbreplay.replay.options import Options
from nbreplay.replay.progress import Begin
from nbreplay.replay.result import Result
from nbreplay.replay.summary import summarise
from nbreplay.replay.trace.command import command_line, paths_of, plain_options
from nbreplay.replay.trace.manifest import (
    ENTRIES,
    MANIFEST,
    RUN_FORMAT,
    ClusterRecord,
    LogRecord,
    Manifest,
    Measure,
)
from nbreplay.replay.trace.recorder import Recorder
from nbreplay.replay.trace.scores import actions_to_keep

_LIBRARIES = ("nbreplay", "numpy", "numba", "polars", "pyarrow", "scipy", "torch")


def claim_folder(out: PathLike, force: bool, log: Any, options: Options) -> None:
    """Refuse, before any work is done, a place where something would be lost."""
    inputs = [path for each in (log, *options.files) for path in paths_of(each)]
    folder = Path(out)
    refuse_overwrite(out, inputs)
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    is_run = (folder / MANIFEST).is_file() and (folder / "trace").is_dir()
    require(is_run, f"{out} exists and is not a run. Name a new folder.")
    require(force, f"{out} already holds a run. Name another folder, or replace it with --force.")
    for entry in ENTRIES:
        inside = [p for p in inputs if Path(p).resolve().is_relative_to((folder / entry).resolve())]
        require(not inside, f"{out} holds an input that would be replaced. Name another folder.")


def write_run(
    engine: Engine,
    begin: Begin,
    out: PathLike,
    log: Any,
    policies: Any,
    options: Options,
    *watchers: Watcher,
) -> Result:
    opened, kept = engine.log, options.explain_actions
    require(kept is None or kept >= 0, "--explain-actions must not be negative.")
    if kept is None:
        kept = actions_to_keep(opened.survey.rows, opened.catalog.most_candidates)
    clusters, layout = find_clusters(opened, options.clusters), opened.layout
    with whole_folder(out, ENTRIES) as folder:
        with ExitStack() as files:
            recorder = Recorder(engine, folder, files, clusters, kept)
            engine.run(begin, recorder, *watchers)
        result, players = summarise(engine), [runs[0].player for runs in engine.runs]
        Manifest(
            format=RUN_FORMAT,
            versions={"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
            command=command_line(log, policies, options),
            options=plain_options(options) | {"explain_actions": kept},
            log=LogRecord(
                paths=paths_of(log),
                fingerprint=digest(column_digests(opened.stored)),
                roles={role: name for role, name in layout.columns.items() if name},
                features=None if layout.features is None else list(layout.features),
                columns=recorder.columns,
            ),
            measure=Measure(
                recorder.exact, recorder.span, opened.survey.slots > 1, bool(layout.get("weight"))
            ),
            clusters=ClusterRecord(
                clusters.origin, clusters.traits, [p.label for p in players if p.has_clusters]
            ),
            result=result,
        ).write(folder)
    return result
