"""What a run will take, from short trials on the log's first rows."""

import copy
import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import asdict, astuple, dataclass, field, fields, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from nbreplay.errors import require
from nbreplay.replay.engine.loop import Engine
from nbreplay.replay.engine.runs import AnnotatedBatch
from nbreplay.replay.engine.totals import RunGroup
from nbreplay.replay.setup.memory import MemoryBudget, format_bytes, policy_bytes, runs_of
from nbreplay.replay.trace.parts import Parts
from nbreplay.replay.trace.recorder import Recorder, Tracing
from nbreplay.storage.paths import PathLike
from nbreplay.tables import Printable, Section, Table

_TRIAL_SECONDS = 0.5
_TRIAL_BATCHES = 3
_MOST_BYTES_A_ROW = 1000


@dataclass(frozen=True)
class PolicyForecast:
    """One policy's forecast. `accepted` is for one repeat, the rest for all of them on one core."""

    policy: str
    accepted: int
    memory_bytes: int
    seconds: float
    disk_bytes: int


@dataclass(frozen=True, repr=False)
class Forecast(Printable):
    """The result of `dry_run`. The totals include reading the log, the libraries and workers."""

    rows: int
    policies: list[PolicyForecast]
    memory_bytes: int
    seconds: float
    disk_bytes: int
    warnings: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def _plus(self, later: "Forecast") -> "Forecast":
        """With a second pass for some of its policies, during which the first's are still held."""
        more = {each.policy: each for each in later.policies}
        policies = [
            replace(
                each,
                memory_bytes=each.memory_bytes + more[each.policy].memory_bytes,
                seconds=each.seconds + more[each.policy].seconds,
            )
            if each.policy in more
            else each
            for each in self.policies
        ]
        memory = self.memory_bytes + sum(each.memory_bytes for each in later.policies)
        return replace(
            self, policies=policies, memory_bytes=memory, seconds=self.seconds + later.seconds
        )

    def _sections(self) -> list[Section]:
        return forecast_sections(self)

    def _warnings(self) -> list[str]:
        return [f"warning: {text}" for text in self.warnings]


def forecast_sections(found: Forecast) -> list[Section]:
    def cells(of: PolicyForecast | Forecast) -> tuple[str, ...]:
        return format_bytes(of.memory_bytes), _duration(of.seconds), format_bytes(of.disk_bytes)

    rows = [(each.policy, f"{each.accepted:,}", *cells(each)) for each in found.policies]
    header = "policy", "accepted", "memory", "time", "disk"
    return [
        Table(header, [*rows, ("in all, with reading", "", *cells(found))], range(1, 5)),
        f"A forecast for {found.rows:,} rows on one core, from trials on the first ones. "
        "Nothing was written.",
    ]


def forecast_csv(found: Forecast) -> str:
    return Table([f.name for f in fields(PolicyForecast)], list(map(astuple, found.policies))).csv()


class _Trial(NamedTuple):
    rows: int
    seconds: float
    written: int
    log_written: int


def forecast(engine: Engine, tracing: Tracing | None, budget: MemoryBudget) -> Forecast:
    study, rows, repeats = engine.study, engine.log.statistics.rows, len(engine.group.repeats)
    readers = [Recorder(tracing, engine)] if tracing else []
    samples, reading = [], []
    began = time.perf_counter()
    for batch in islice(engine.batches(readers), _TRIAL_BATCHES):
        samples.append(study.annotate(batch))
        reading.append((time.perf_counter() - began) / len(batch))
        began = time.perf_counter()
    found, shared = [], 0.0
    for index, runner in engine.first_repeats.items():
        still = _trials(engine, index, tracing, samples, learn=False)[-1]
        seconds = rows * still.seconds / still.rows
        if runner.learner and (training_rows := study.expected_training_rows(runner)):
            warm_up, *taught = _trials(engine, index, tracing, samples, learn=True)
            effort = runner.learner.training_steps
            share = study.expected_taught / rows
            first = warm_up.rows * share if taught else 0.0
            tried = sum(each.rows for each in taught or [warm_up])
            extra = sum(each.seconds for each in taught) - tried * still.seconds / still.rows
            spent = max(effort(first + tried * share) - effort(first), 1)
            seconds += max(extra, 0) * effort(training_rows) / spent
        shared = rows * still.log_written / still.rows
        memory = round(policy_bytes(study, runner) * runs_of(study, runner))
        disk = round(rows * still.written / still.rows * repeats)
        seconds *= study.last_round / rows if runner.copies else 1
        accepted = 0 if runner.traits.gives_numbers else round(study.expected_accepted)
        found.append(PolicyForecast(runner.label, accepted, memory, seconds * repeats, disk))
    seconds = sum(each.seconds for each in found) + (rows + study.warm_rows) * min(reading)
    seconds += study.fitting_seconds
    disk = round(shared) + sum(each.disk_bytes for each in found)
    return Forecast(rows, found, round(budget.needed), seconds, disk, engine.log.warnings())


def require_disk(engine: Engine, tracing: Tracing, budget: MemoryBudget, out: PathLike) -> None:
    """The trials are spared where there is room for any trace. Joining its parts takes more."""
    folder = next(each for each in (Path(out), *Path(out).resolve().parents) if each.exists())
    free, runs = shutil.disk_usage(folder).free, len(engine.group.run_keys)
    if engine.log.statistics.rows * runs * (_MOST_BYTES_A_ROW + 16 * tracing.kept) > free:
        needed = forecast(engine, tracing, budget).disk_bytes
        require(
            needed <= free,
            f"{out}: the run would take about {format_bytes(needed)}, and the disk has "
            f"{format_bytes(free)} free. Write elsewhere, keep fewer scores with "
            "--explain-actions, or keep no trace, with --checkpoint in place of --out.",
        )


def _trials(
    engine: Engine, index: int, tracing: Tracing | None, samples: list[AnnotatedBatch], learn: bool
) -> list[_Trial]:
    """One policy alone, on ever more rows. The first trial also compiles."""
    study = copy.copy(engine.study)
    learning = replace(study.settings.learning, frozen=not learn, greedy=False)
    study.settings = replace(study.settings, against=None, learning=learning)
    alone, found = Engine(study, RunGroup((index,), (0,))), list[_Trial]()
    recorders = [Recorder(tracing, alone)] if tracing else []
    for annotated in _growing(samples):
        with tempfile.TemporaryDirectory() as scratch:
            began = time.perf_counter()
            with Parts(Path(scratch)) as parts:
                for recorder in recorders:
                    recorder.parts = parts
                alone.play(annotated, recorders)
            seconds = time.perf_counter() - began
            sizes = {k: (Path(scratch) / file).stat().st_size for k, file in parts.files.items()}
        log = sizes.pop("log", 0)
        trial = _Trial(len(annotated.batch), seconds, sum(sizes.values()), log)
        # A short last batch would mostly measure what each batch costs whatever its length.
        if learn or not found or trial.rows >= found[-1].rows:
            found.append(trial)
        if len(found) > 1 and seconds > _TRIAL_SECONDS:
            break
    return found


def _growing(samples: list[AnnotatedBatch]) -> Iterator[AnnotatedBatch]:
    first, start, size = samples[0].batch.first_row, 0, 128
    while start <= first[-1]:
        if (some := (first >= start) & (first < start + size)).any():
            yield samples[0].filter(some)
        start, size = start + size, 2 * size
    yield from samples[1:]


def _duration(seconds: float) -> str:
    units = ((86400, "days"), (3600, "h"), (60, "min"), (1, "s"))
    size, name = next((unit for unit in units if seconds >= 2 * unit[0]), units[-1])
    return f"{seconds / size:,.{1 if seconds < 10 * size else 0}f} {name}"
