"""A lane between two batches, as named arrays: what a checkpoint holds, and a worker sends back."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from nbreplay.data.reading.shards import Mark
from nbreplay.errors import InputError
from nbreplay.policies.saved import state_of
from nbreplay.replay.engine.loop import FINISHED, REPLAYING, WARMING, Engine
from nbreplay.replay.engine.runner import Player
from nbreplay.replay.engine.runs import Run
from nbreplay.replay.engine.study import Study
from nbreplay.replay.engine.totals import Lane
from nbreplay.storage.array_file import Arrays, prefixed, under

POSITION, LEDGER, PIECE = "position", "ledger/", "piece/"


def at(phase: int, mark: Mark) -> Arrays:
    return {POSITION: np.array([phase, *mark])}


def position(study: Study, snapshot: Arrays) -> tuple[int, Mark]:
    """An empty snapshot is the start."""
    if not snapshot:
        return WARMING if study.warm else REPLAYING, Mark()
    phase, *mark = snapshot[POSITION].tolist()
    return phase, Mark(*mark)


def rows_done(study: Study, snapshot: Arrays) -> int:
    phase, mark = position(study, snapshot)
    rows = study.log.survey.rows if phase == FINISHED else mark.row
    return rows + study.warm_rows * (phase != WARMING)


def policies_in(snapshot: Arrays) -> Arrays:
    return {k: v for k, v in snapshot.items() if k.startswith(("run/", "reference/"))}


def take_snapshot(engine: Engine) -> Arrays:
    """Its arrays are views, which hold until the engine goes on."""
    arrays = at(engine.phase, engine.mark) | prefixed(LEDGER, engine.ledger.arrays())
    arrays |= prefixed(PIECE, engine.piece.arrays())
    for name, player in _players(engine, engine.lane):
        # A class of the user's may have no state to take. Its lane then never stops on the way.
        with suppress(InputError):
            arrays |= prefixed(f"{name}state/", state_of(player.policy))  # type: ignore[arg-type]
        arrays |= prefixed(f"{name}queue/", player.queue.waiting)
    for name, run in _runs(engine, engine.lane):
        for probe in run.probes:
            arrays |= prefixed(f"{name}{probe.key}/", probe.state)
        for label, side in run.side_runs.items():
            arrays |= prefixed(f"{name}{label}/", side.arrays())
    return arrays


def restore_snapshot(engine: Engine, lane: Lane, arrays: Arrays) -> None:
    """Into the lane's own engine, or into one of which it is a part."""
    engine.phase, engine.mark = position(engine.study, arrays)
    for name, ledger in ((LEDGER, engine.ledger), (PIECE, engine.piece)):
        if any(key.startswith(name) for key in arrays):
            ledger.of(lane).restore(arrays, name)
    for name, player in _players(engine, lane):
        if state := under(f"{name}state/", arrays):
            player.policy.state = {key: v.copy() for key, v in state.items()}  # type: ignore[union-attr]
        player.queue.waiting = under(f"{name}queue/", arrays)
    for name, run in _runs(engine, lane):
        for probe in run.probes:
            for key, values in probe.state.items():
                values[...] = arrays[f"{name}{probe.key}/{key}"]
        for label, side in run.side_runs.items():
            side.restore(arrays, f"{name}{label}/")


def _runs(engine: Engine, lane: Lane) -> Iterator[tuple[str, Run]]:
    for place, repeat in lane.seats:
        yield f"run/{place}/{repeat}/", engine.runs[place][engine.lane.repeats.index(repeat)]


def _players(engine: Engine, lane: Lane) -> list[tuple[str, Player]]:
    """Those that can have changed since they started."""
    found = [(f"reference/{repeat}/", player) for repeat, player in engine.references.items()]
    for name, run in _runs(engine, lane):
        found.append((name, run.player))
        found += [(f"{name}{label}/", side.player) for label, side in run.side_runs.items()]
    return [(name, p) for name, p in found if p.learns or (engine.study.warm and not p.fixed)]
