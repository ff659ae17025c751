"""A sweep's two evaluations: of the grid on the rows that choose, and of its winner on the rest."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cached_property
from typing import Any

from nbreplay.data.log import Log
from nbreplay.data.schema.splits import Split
from nbreplay.data.source import ROW
from nbreplay.errors import require, require_choice
from nbreplay.policies.specs import Spec, parse_specs
from nbreplay.replay.evaluation import Evaluation
from nbreplay.replay.execution.checkpoint import Identity, checkpoint_folder
from nbreplay.replay.execution.identity import identify, options_to_resume
from nbreplay.replay.execution.tasks import Workers
from nbreplay.replay.options import GROUPS, Options, OutputOptions, names_of
from nbreplay.replay.setup.memory import MemoryBudget
from nbreplay.replay.setup.start import resolve_options
from nbreplay.replay.setup.training import open_side
from nbreplay.storage.paths import PathLike
from nbreplay.sweeps.grid import expand

VERSUS = ("gini", "bytes", "synchronisations")
_NOT_SWEPT = (
    "decisions",
    "load_policy",
    "horizon",
    "metrics",
    "guardrails",
    *names_of(OutputOptions),
)
KEYWORDS = [name for name in names_of(*GROUPS.values()) if name not in _NOT_SWEPT]
_FEWEST_USERS = 20


class SweepPasses:
    """The two evaluations of a sweep. Their checkpoints go to `folder`, if there is one.

    Attributes:
        finished: the identity of the sweep that is resumed, if that had come to its end.
    """

    def __init__(
        self,
        log: Any,
        policies: Any,
        grid: Mapping[str, Any],
        judge: float,
        versus: str | None,
        out: PathLike | None,
        keywords: Mapping[str, Any],
    ) -> None:
        for name in keywords:
            require_choice("keyword", name, KEYWORDS)
        require(0 <= judge < 1, "--judge must be a share from 0 to under 1, such as 0.5.")
        require_choice("--versus", versus or VERSUS[0], VERSUS)
        self.options = options = Options.of(**keywords)
        against = options.estimation.against
        require(against is None or judge > 0, "--against is compared on the rows of --judge.")
        self.settings = {each.spec: each for each in expand(policies, grid)}
        self._specs = parse_specs(list(self.settings))
        resolve_options(self._specs, options)
        self.folder = checkpoint_folder(options.execution, out)
        self._keywords = {**keywords, "checkpoint": self.folder}
        self.finished: list[dict[str, str]] = []
        self._log, self._judge, self._versus = log, judge, versus

    @contextmanager
    def workers(self) -> Iterator[Workers | None]:
        """The workers of `--jobs` start before the log is opened, and stay for both passes.

        If they alone cannot fit, none starts, and `choosing` refuses the sweep.
        """
        execution = self.options.execution
        if (jobs := execution.jobs or 1) == 1 or not MemoryBudget(execution).fits:
            yield None
            return
        from nbreplay.replay.execution.processes import ProcessWorkers

        with closing(ProcessWorkers(jobs)) as workers:
            workers.start(len(self._specs) * self.options.learning.repeats)
            yield workers

    @cached_property
    def _whole(self) -> Log:
        return Log(self._log, options_to_resume(self.options, self.folder))

    def _part(self, judges: bool) -> Log:
        whole = self._whole
        by_user = whole.users is not None and len(whole.users) >= _FEWEST_USERS
        column = whole.layout.get("user" if by_user else "impression") or ROW
        split = Split(judges, column, self._judge, salt="judges ")
        remedy = "Use a longer log, or rank on all rows with --judge 0."
        asked = f"keeping {self._judge:.0%} of the log to judge the winner"
        return open_side(whole, split, asked, remedy) if self._judge else whole

    def choosing(self) -> Evaluation:
        evaluation = self._evaluation(self._part(judges=False), self._specs, against=None)
        for runner in evaluation.engine.first_repeats.values():
            counts = self._versus in (None, "gini", *runner.policy.diagnostics())
            require(counts, f"--versus {self._versus}: {runner.label!r} sends nothing. Drop it.")
        return evaluation

    def judging(self, winner: str) -> Evaluation:
        # New seeds, or the same luck with the first weights would be counted twice.
        seed = self.options.learning.seed + self.options.learning.repeats
        return self._evaluation(self._part(judges=True), parse_specs(winner), seed=seed)

    def _evaluation(self, log: Log, specs: list[Spec], **changed: Any) -> Evaluation:
        options = Options.of(**self._keywords | changed)
        exposure, compare = self._versus == "gini", options.estimation.against is not None
        return Evaluation(
            log, (), options, specs, exposure=exposure, compare=compare, continues=self.finished
        )

    def identify(self, choosing: Evaluation) -> Identity:
        identity = identify(choosing.engine, self.options).plus("--judge", self._judge, default=0.5)
        return identity.plus("--versus", self._versus, default=None)
