"""One call of `evaluate`: claim its outputs, make or resume the pass, and write them."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

from nbreplay.errors import require
from nbreplay.policies.specs import parse_specs
from nbreplay.replay.engine.loop import Engine
from nbreplay.replay.execution.checkpoint import (
    PARTS,
    Checkpoint,
    locked_partial_folder,
    partial_folder,
)
from nbreplay.replay.execution.driver import run_pass
from nbreplay.replay.execution.identity import identify
from nbreplay.replay.execution.options import ExecutionOptions
from nbreplay.replay.forecast import Forecast, forecast, require_disk
from nbreplay.replay.progress import Begin
from nbreplay.replay.results.result import Result
from nbreplay.replay.results.summary import summarise
from nbreplay.replay.run_folder import TAKEN, claim_folder, write_run
from nbreplay.replay.setup.start import Options, start_engine
from nbreplay.replay.setup.training import save_policies
from nbreplay.replay.trace.manifest import MANIFEST, read_manifest
from nbreplay.replay.trace.recorder import Tracing
from nbreplay.storage.atomic import refuse_overwrite, require_file
from nbreplay.storage.paths import paths_of

T = TypeVar("T", Options, ExecutionOptions)


def from_keywords(kind: type[T], keywords: Mapping[str, Any]) -> T:
    return kind(
        **{each.name: keywords[each.name] for each in fields(kind) if each.name in keywords}
    )


class Evaluation:
    def __init__(self, log: Any, policies: Any, keywords: Mapping[str, Any]) -> None:
        several = {name: _listed(keywords[name]) for name in ("decisions", "load_policy")}
        self._options = options = from_keywords(Options, {**keywords, **several})
        self._log = log
        self._policies = policies
        self._execution = from_keywords(ExecutionOptions, keywords)
        self._out, self._force, self._save = (keywords[k] for k in ("out", "force", "save_policy"))
        self._specs, self._budget = parse_specs(policies), self._execution.budget()
        inputs = [path for each in (log, *options.files) for path in paths_of(each)]
        if self._out is None:
            unused = options.clusters is not None or options.explain_actions is not None
            message = "--clusters, --explain-actions and --force need --out RUN."
            require(not (unused or self._force), message)
        else:
            claim_folder(self._out, self._force or self._execution.resume, log, options)
        self._folder = self._execution.folder(self._out, inputs)
        if self._save is not None:
            refuse_overwrite(self._save, inputs)
            require_file(self._save)

    def _start(self) -> tuple[Engine, Tracing | None]:
        options, traced = self._options, self._out is not None
        engine = start_engine(self._log, self._specs, options, traced, self._budget)
        if not traced:
            return engine, None
        tracing = Tracing(engine.study, options.clusters, options.explain_actions)
        if not partial_folder(self._out).exists():
            require_disk(engine, tracing, self._budget, self._out)
        return engine, tracing

    def forecast(self) -> Forecast:
        return forecast(*self._start(), self._budget)

    def run(self, begin: Begin) -> Result:
        engine, tracing = self._start()
        if self._folder is None:
            run_pass(engine, self._execution, begin)
            return self._saved(engine, summarise(engine))
        checkpoint = Checkpoint(self._folder, "pass", identify(engine, self._options))
        if finished := self._finished(checkpoint):
            return finished
        with locked_partial_folder(self._folder):
            checkpointer = run_pass(
                engine, self._execution, begin, checkpoint, tracing, self._folder / PARTS
            )
            if tracing is None:
                return self._saved(engine, summarise(engine))
            call = self._log, self._policies, self._options
            result = write_run(engine, tracing, checkpointer.progress, self._out, call, checkpoint)
            return self._saved(engine, result)

    def _finished(self, checkpoint: Checkpoint) -> Result | None:
        """A run that is to be resumed may have come to its end. Any other run there is kept."""
        if not (self._execution.resume and self._out and (Path(self._out) / MANIFEST).is_file()):
            return None
        begun = checkpoint.folder.exists()
        if self._force and begun:
            return None
        manifest = read_manifest(self._out)
        if self._force and manifest.identity != checkpoint.identity.values:
            return None
        require(bool(manifest.identity), TAKEN.format(self._out))
        checkpoint.identity.require_same(manifest.identity, f"the run in {self._out}")
        return None if begun or self._save is not None else manifest.result

    def _saved(self, engine: Engine, result: Result) -> Result:
        if self._save is not None:
            save_policies(
                self._save, list(engine.first_repeats.values()), engine.log, engine.study.warm
            )
        return result


def _listed(given: Any) -> list[Any] | None:
    if given is None:
        return None
    return list(given) or None if isinstance(given, list | tuple) else [given]
