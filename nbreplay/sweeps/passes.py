"""A sweep's two evaluations: of the grid on the rows that choose, and of its winner on the rest."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

from nbreplay.data.log import Log
from nbreplay.data.schema.splits import Split
from nbreplay.data.source import ROW
from nbreplay.errors import require, require_choice
from nbreplay.policies.specs import parse_specs
from nbreplay.replay.engine.loop import Engine
from nbreplay.replay.evaluation import from_keywords
from nbreplay.replay.execution.checkpoint import Checkpoint, Identity
from nbreplay.replay.execution.driver import run_pass
from nbreplay.replay.execution.identity import identify
from nbreplay.replay.execution.options import ExecutionOptions
from nbreplay.replay.progress import progress_bar
from nbreplay.replay.results.result import Result
from nbreplay.replay.results.summary import summarise
from nbreplay.replay.setup.start import Options, build_engine, resolve_options
from nbreplay.sweeps.grid import expand

if TYPE_CHECKING:
    from nbreplay.replay.execution.processes import ProcessWorkers

VERSUS = ("gini", "bytes", "synchronisations")
_NOT_SWEPT = ("decisions", "load_policy", "clusters", "explain_actions")
_KEYWORDS = [
    f.name for f in (*fields(Options), *fields(ExecutionOptions)) if f.name not in _NOT_SWEPT
]
_FEWEST_USERS = 20


class SweepPasses:
    def __init__(
        self,
        log: Any,
        policies: Any,
        grid: Mapping[str, Any],
        judge: float,
        versus: str | None,
        keywords: Mapping[str, Any],
    ) -> None:
        for name in keywords:
            require_choice("keyword", name, _KEYWORDS)
        require(0 <= judge < 1, "--judge must be a share from 0 to under 1, such as 0.5.")
        require_choice("--versus", versus or VERSUS[0], VERSUS)
        self.options = from_keywords(Options, keywords)
        self.execution = from_keywords(ExecutionOptions, keywords)
        against = self.options.against
        require(against is None or judge > 0, "--against is compared on the rows of --judge.")
        self.settings = {each.spec: each for each in expand(policies, grid)}
        self._specs = parse_specs(list(self.settings))
        self._log, self._judge, self._versus = log, judge, versus
        self._pool: ProcessWorkers | None = None
        resolve_options(self._specs, self.options, detailed=False)

    @contextmanager
    def with_workers(self) -> Iterator[None]:
        """The workers of `--jobs` start before the log is opened, and stay for both passes.

        If they alone cannot fit, none starts, and `choosing` refuses the sweep.
        """
        if (jobs := self.execution.jobs or 1) == 1 or not self.execution.budget().fits:
            yield
            return
        from nbreplay.replay.execution.processes import ProcessWorkers

        with closing(ProcessWorkers(jobs)) as self._pool:
            self._pool.start(len(self._specs) * self.options.repeats)
            yield

    def choosing(self) -> Engine:
        self._whole = whole = Log(self._log, self.options.log_options)
        by_user = whole.users is not None and len(whole.users) >= _FEWEST_USERS
        column = whole.layout.get("user" if by_user else "impression") or ROW
        self._half = Split(False, column, self._judge, salt="judges ")
        self.budget = self.execution.budget()
        engine = self._engine(self._specs, replace(self.options, against=None), self._half)
        for runner in engine.first_repeats.values():
            counts = self._versus in (None, "gini", *runner.policy.diagnostics())
            require(counts, f"--versus {self._versus}: {runner.label!r} sends nothing. Drop it.")
        return engine

    def judging(self, winner: str) -> Engine:
        self.budget = self.execution.budget()
        # New seeds, or the same luck with the first weights would be counted twice.
        options = replace(self.options, seed=self.options.seed + self.options.repeats)
        return self._engine(parse_specs(winner), options, replace(self._half, held_out=True))

    def _engine(self, specs: Any, options: Options, half: Split) -> Engine:
        specs, settings = resolve_options(specs, options, detailed=False)
        against = None if options.against is None else settings.against
        settings = replace(settings, against=against, exposure=self._versus == "gini")
        log = self._whole
        if self._judge:
            log = Log(log.stored, replace(log.options, half=half))
        return build_engine(log, specs, settings, options, self.budget)

    def identify(self, choosing: Engine) -> Identity:
        identity = identify(choosing, self.options).plus("--judge", self._judge, default=0.5)
        return identity.plus("--versus", self._versus, default=None)

    def run(self, engine: Engine, checkpoint: Checkpoint | None, progress: bool) -> Result:
        """A finished pass is kept too, since the next one may be interrupted."""
        with progress_bar(progress) as begin:
            run_pass(engine, self.execution, begin, checkpoint, pool=self._pool).save()
        return summarise(engine)
