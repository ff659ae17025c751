"""The one way to run a pass over a log. `evaluate`, the gate and sweeps all go through it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from nbreplay.data.log import Log
from nbreplay.data.source import Source
from nbreplay.data.sources.opening import open_source
from nbreplay.errors import InputError, require
from nbreplay.policies.specs import Spec, parse_specs
from nbreplay.replay.engine.feedback import Acceptance, FeedbackRule
from nbreplay.replay.engine.loop import Engine, Observer
from nbreplay.replay.execution.checkpoint import (
    Checkpoint,
    checkpoint_folder,
    checkpoint_output,
    locked_folder,
    stored_identities,
)
from nbreplay.replay.execution.driver import run_pass
from nbreplay.replay.execution.identity import (
    identify,
    options_to_resume,
    settings_to_resume,
    specs_to_resume,
)
from nbreplay.replay.execution.tasks import Job, Workers
from nbreplay.replay.forecast import Forecast, forecast, require_disk
from nbreplay.replay.options import Options
from nbreplay.replay.progress import Begin
from nbreplay.replay.results.guarding import with_verdicts
from nbreplay.replay.results.result import Result
from nbreplay.replay.results.summary import summarise, with_completed
from nbreplay.replay.run_folder import TAKEN, run_output, write_run
from nbreplay.replay.setup.automatic import completing_options, learners_to_complete
from nbreplay.replay.setup.command import flag_of, plain_options
from nbreplay.replay.setup.memory import MemoryBudget
from nbreplay.replay.setup.start import build_engine, resolve_options
from nbreplay.replay.setup.training import save_policies, with_saved_features
from nbreplay.replay.trace.manifest import read_manifest
from nbreplay.replay.trace.origins import inputs_of
from nbreplay.replay.trace.recorder import Tracing
from nbreplay.storage.formats import require_storable
from nbreplay.storage.guard import guard_outputs
from nbreplay.storage.layouts import MANIFEST


class Evaluation:
    """One pass with its outputs. Making it refuses all that can be refused without the log.

    Args:
        log, policies: as for `nbreplay.evaluate`, or an open `Log`.
        specs: the policies, if they have been parsed already.
        detailed, exposure, rule: as in `Settings`. A run that is written is always detailed.
        compare: false to compare the policies with none of them.
        automatic: whether completed replay is added where exact replay would starve a learner.
        continues: the identities of resumed work that it is part of, if its folder lacks them.
    """

    def __init__(
        self,
        log: Any,
        policies: Any,
        options: Options,
        specs: Sequence[Spec] | None = None,
        *,
        detailed: bool = False,
        exposure: bool = False,
        compare: bool = True,
        automatic: bool = False,
        rule: Callable[[Acceptance], FeedbackRule] | None = None,
        continues: Sequence[dict[str, str]] = (),
    ) -> None:
        self._log, self._policies, self.options = log, policies, options
        self._continues = continues
        output, self._automatic = options.output, automatic
        specs, self._budget = specs or parse_specs(policies), MemoryBudget(options.execution)
        self._folder = checkpoint_folder(options.execution, output.out)
        self._inputs = self._claim_outputs()
        self._specs, settings = resolve_options(specs, options)
        if output.out is not None or output.save_policy is not None:
            self._require_storable()
        detailed |= output.out is not None
        against = settings.against if compare else None
        self._settings = replace(
            settings, against=against, detailed=detailed, exposure=exposure, rule=rule
        )

    def _claim_outputs(self) -> list[str]:
        """Refuse any place where something would be lost. Gives the inputs of what is written."""
        output, run = self.options.output, run_output(self.options.output.out)
        outputs = [run, checkpoint_output(self._folder), output.save_policy]
        if all(each is None for each in outputs):
            return []
        inputs = inputs_of(self._log, self._policies, self.options)
        guard_outputs(outputs, inputs)
        if run and run.is_ours:
            require(output.force or self.options.execution.resume, TAKEN.format(output.out))
        return inputs

    def _require_storable(self) -> None:
        """What goes into the manifest or a saved policy is tried before the pass."""
        for spec in self._specs:
            require_storable("a policy's name", spec.label)
        if (out := self.options.output.out) is not None:
            require_storable("a path", [*self._inputs, str(Path(out).resolve())])
            for name, value in plain_options(self.options).items():
                require_storable(flag_of(name), value)

    @cached_property
    def source(self) -> Source:
        return open_source(self._log)

    @cached_property
    def opened_log(self) -> Log:
        """Opening it makes the log's first passes."""
        if isinstance(self._log, Log):
            return self._log
        reading = options_to_resume(self.options, self._folder)
        return Log(self.source, with_saved_features(self.source, reading, self._specs))

    @cached_property
    def engine(self) -> Engine:
        """Opening it starts the policies and fits the model."""
        log, options = self.opened_log, self.options
        specs = specs_to_resume(self._specs, self._resumed)
        settings = settings_to_resume(self._settings, self._resumed)
        return build_engine(log, specs, settings, options.learning, self._budget)

    @cached_property
    def _resumed(self) -> list[dict[str, str]]:
        """The identities of the checkpoints, or else that of the finished run."""
        output = self.options.output
        if self._continues or not (self._folder and self.options.execution.resume):
            return list(self._continues)
        stored = stored_identities(self._folder)
        is_finished = output.out is not None and (Path(output.out) / MANIFEST).is_file()
        if is_finished and not (stored or output.force):
            return [read_manifest(output.out).identity]
        return stored

    @cached_property
    def _job(self) -> Job:
        study, output = self.engine.study, self.options.output
        if output.out is None:
            return Job(study, tracing=None)
        tracing = Tracing(study, output.clusters, output.explain_actions)
        if self._folder and not self._folder.exists():
            require_disk(self.engine, tracing, self._budget, output.out)
        return Job(study, tracing)

    @cached_property
    def _completing(self) -> "Evaluation | None":
        """The same learners by completed replay, where that is to be added."""
        if not self._automatic or not (specs := learners_to_complete(self.engine, self.options)):
            return None
        options = completing_options(self.options)
        return Evaluation(
            self.engine.log, (), options, specs, compare=False, continues=self._resumed
        )

    def forecast(self) -> Forecast:
        found = forecast(self.engine, self._job.tracing, self._budget)
        with suppress(InputError):
            return found._plus(self._completing.forecast()) if self._completing else found
        return found

    def run(self, begin: Begin, observers: Sequence[Observer] = ()) -> Result:
        """Make or resume the pass, and write its outputs. An observed one keeps no checkpoint."""
        job, checkpoint = self._job, None
        if self._folder is None:
            return self.replay(begin, observers=observers)
        if not observers:
            identity, keeps_end = identify(self.engine, self.options), bool(self._completing)
            checkpoint = Checkpoint(self._folder, "pass", identity, keeps_end)
            if job.tracing and (finished := self._finished(checkpoint)):
                return finished
        with locked_folder(self._folder):
            return self.replay(begin, checkpoint, observers)

    def replay(
        self,
        begin: Begin,
        checkpoint: Checkpoint | None = None,
        observers: Sequence[Observer] = (),
        workers: Workers | None = None,
    ) -> Result:
        """`run`, for a caller that has locked the checkpoint's folder, and may have workers."""
        engine, job, options = self.engine, self._job, self.options
        progress = run_pass(
            engine, job, options.execution, begin, self._folder, checkpoint, observers, workers
        )
        result = summarise(engine, with_rounds=not self._completing)
        if options.estimation.against is not None and engine.settings.against is not None:
            result = replace(result, reference=result.results[engine.settings.against].policy)
        if self._completing:
            result = self._with_completed(result, self._completing, begin, checkpoint)
        judged = with_verdicts(result.log, result.results, result.reference)
        result = replace(result, results=judged)
        if job.tracing:
            call = self._log, self._policies, options
            write_run(engine, job.tracing, progress, result, call, self._inputs, checkpoint)
        if options.output.save_policy is not None:
            runners = list(engine.first_repeats.values())
            save_policies(options.output.save_policy, runners, engine.log, engine.study.warm)
        return result

    def _with_completed(
        self, result: Result, completing: "Evaluation", begin: Begin, first: Checkpoint | None
    ) -> Result:
        """What nobody asked for is no error, so a refusal becomes a note."""
        checkpoint = first and Checkpoint(first.folder, "completed", first.identity)
        try:
            engine, execution = completing.engine, self.options.execution
            run_pass(engine, completing._job, execution, begin, None, checkpoint, (), None)
        except InputError as error:
            if self.options.learning.horizon is not None:
                raise
            note = f"Completed replay could not value the learners on all rounds: {error}"
            return replace(result, notes=[*result.notes, note])
        return with_completed(result, summarise(engine))

    def _finished(self, checkpoint: Checkpoint) -> Result | None:
        """A run that is to be resumed may have come to its end. Any other run there is kept."""
        output, begun = self.options.output, checkpoint.folder.exists()
        if not (self.options.execution.resume and (Path(output.out) / MANIFEST).is_file()):
            return None
        if output.force and begun:
            return None
        manifest = read_manifest(output.out)
        if output.force and manifest.identity != checkpoint.identity.values:
            return None
        require(bool(manifest.identity), TAKEN.format(output.out))
        checkpoint.identity.require_same(manifest.identity, f"the run in {output.out}")
        return None if begun or output.save_policy is not None else manifest.result
