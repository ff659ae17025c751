"""What a run will take, from short trials on the log's first rows."""

import copy
import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import asdict, astuple, dataclass, fields, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from nbreplay.errors import require
from nbreplay.replay.engine.loop import Engine
from nbreplay.replay.engine.runs import Scene
from nbreplay.replay.engine.totals import Lane
from nbreplay.replay.setup.memory import Room, amount, policy_bytes
from nbreplay.replay.trace.parts import Parts
from nbreplay.replay.trace.recorder import Recorder, Tracing
from nbreplay.storage.paths import PathLike
from nbreplay.tables import Piece, Table, render_pieces

_TRIAL_SECONDS = 0.5
_TRIAL_BATCHES = 3
_MOST_BYTES_A_ROW = 1000


@dataclass(frozen=True)
class PolicyForecast:
    """`accepted` is for one repeat, and the rest for all of them, on one core."""

    policy: str
    accepted: int
    memory_bytes: int
    seconds: float
    disk_bytes: int


@dataclass(frozen=True, repr=False)
class Forecast:
    """The totals take in the reading of the log, the libraries and the workers."""

    rows: int
    policies: list[PolicyForecast]
    memory_bytes: int
    seconds: float
    disk_bytes: int

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        return render_pieces(forecast_pieces(self), "table", 100)


def forecast_pieces(found: Forecast) -> list[Piece]:
    def cells(of: PolicyForecast | Forecast) -> tuple[str, ...]:
        return amount(of.memory_bytes), _duration(of.seconds), amount(of.disk_bytes)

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


def forecast(engine: Engine, tracing: Tracing | None, room: Room) -> Forecast:
    study, rows, repeats = engine.study, engine.log.survey.rows, engine.settings.repeats
    readers = [Recorder(tracing, engine)] if tracing else []
    scenes, reading = [], []
    began = time.perf_counter()
    for batch in islice(engine.batches(readers), _TRIAL_BATCHES):
        scenes.append(study.scene(batch))
        reading.append((time.perf_counter() - began) / len(batch))
        began = time.perf_counter()
    found, shared = [], 0.0
    for place, player in engine.firsts.items():
        still = _trials(engine, place, tracing, scenes, learn=False)[-1]
        seconds = rows * still.seconds / still.rows
        if lessons := study.expected_lessons(player):
            warm_up, *taught = _trials(engine, place, tracing, scenes, learn=True)
            effort = getattr(player.policy, "_effort", float)
            share = 1.0 if study.acceptance.learn_from_all else study.expected_accepted / rows
            first = warm_up.rows * share if taught else 0.0
            tried = sum(each.rows for each in taught or [warm_up])
            extra = sum(each.seconds for each in taught) - tried * still.seconds / still.rows
            spent = max(effort(first + tried * share) - effort(first), 1)
            seconds += max(extra, 0) * effort(lessons) / spent
        shared = rows * still.log_written / still.rows
        sizes = policy_bytes(study, player), rows * still.written / still.rows
        memory, disk = (round(size * repeats) for size in sizes)
        accepted = round(study.expected_accepted)
        found.append(PolicyForecast(player.label, accepted, memory, seconds * repeats, disk))
    seconds = sum(each.seconds for each in found) + (rows + study.warm_rows) * min(reading)
    disk = round(shared) + sum(each.disk_bytes for each in found)
    return Forecast(rows, found, round(room.needed), seconds, disk)


def require_disk(engine: Engine, tracing: Tracing, room: Room, out: PathLike) -> None:
    """The trials are spared where there is room for any trace. Joining its parts takes more."""
    place = next(each for each in (Path(out), *Path(out).resolve().parents) if each.exists())
    free, runs = shutil.disk_usage(place).free, len(engine.lane.seats)
    if engine.log.survey.rows * runs * (_MOST_BYTES_A_ROW + 16 * tracing.kept) > free:
        needed = forecast(engine, tracing, room).disk_bytes
        require(
            needed <= free,
            f"{out}: the run would take about {amount(needed)}, and the disk has {amount(free)} "
            "free. Write elsewhere, keep fewer scores with --explain-actions, or keep no trace, "
            "with --checkpoint in place of --out.",
        )


def _trials(
    engine: Engine, place: int, tracing: Tracing | None, scenes: list[Scene], learn: bool
) -> list[_Trial]:
    """One policy alone, on ever more rows. The first trial also compiles."""
    study = copy.copy(engine.study)
    mode = replace(study.settings.mode, frozen=not learn, greedy=False)
    study.settings = replace(study.settings, against=None, mode=mode)
    alone, found = Engine(study, Lane((place,), (0,))), list[_Trial]()
    recorders = [Recorder(tracing, alone)] if tracing else []
    for scene in _growing(scenes):
        with tempfile.TemporaryDirectory() as scratch:
            began = time.perf_counter()
            with Parts(Path(scratch)) as parts:
                for recorder in recorders:
                    recorder.parts = parts
                alone.play(scene, recorders)
            seconds = time.perf_counter() - began
            sizes = {k: (Path(scratch) / file).stat().st_size for k, file in parts.files.items()}
        log = sizes.pop("log", 0)
        trial = _Trial(len(scene.batch), seconds, sum(sizes.values()), log)
        # A short last piece would mostly measure what each batch costs whatever its length.
        if learn or not found or trial.rows >= found[-1].rows:
            found.append(trial)
        if len(found) > 1 and seconds > _TRIAL_SECONDS:
            break
    return found


def _growing(scenes: list[Scene]) -> Iterator[Scene]:
    first, start, size = scenes[0].batch.first_row, 0, 128
    while start <= first[-1]:
        if (some := (first >= start) & (first < start + size)).any():
            yield scenes[0].filter(some)
        start, size = start + size, 2 * size
    yield from scenes[1:]


def _duration(seconds: float) -> str:
    units = ((86400, "days"), (3600, "h"), (60, "min"), (1, "s"))
    size, name = next((unit for unit in units if seconds >= 2 * unit[0]), units[-1])
    return f"{seconds / size:,.{1 if seconds < 10 * size else 0}f} {name}"
