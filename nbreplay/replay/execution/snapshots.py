"""A group between two batches, as named arrays, for a checkpoint or a worker's answer."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from nbreplay.data.reading.shards import Offset
from nbreplay.errors import InputError
from nbreplay.policies.state import state_of
from nbreplay.replay.engine.loop import FINISHED, REPLAYING, WARMING, Engine
from nbreplay.replay.engine.runner import PolicyRunner
from nbreplay.replay.engine.runs import PolicyRun
from nbreplay.replay.engine.study import Study
from nbreplay.replay.engine.totals import RunGroup
from nbreplay.storage.array_file import Arrays, prefixed, under

POSITION, TOTALS, SHARD = "position", "ledger/", "piece/"


def at(phase: int, offset: Offset) -> Arrays:
    return {POSITION: np.array([phase, *offset])}


def position(study: Study, snapshot: Arrays) -> tuple[int, Offset]:
    """An empty snapshot is the start."""
    if not snapshot:
        return WARMING if study.warm else REPLAYING, Offset()
    phase, *offset = snapshot[POSITION].tolist()
    return phase, Offset(*offset)


def rows_done(study: Study, snapshot: Arrays) -> int:
    phase, offset = position(study, snapshot)
    rows = study.last_round if phase == FINISHED else offset.row
    return rows + study.warm_rows * (phase != WARMING)


def policies_in(snapshot: Arrays) -> Arrays:
    return {k: v for k, v in snapshot.items() if k.startswith(("run/", "reference/"))}


def take_snapshot(engine: Engine) -> Arrays:
    """Its arrays are views, which hold until the engine goes on."""
    arrays = at(engine.phase, engine.offset) | prefixed(TOTALS, engine.totals.arrays())
    arrays |= prefixed(SHARD, engine.shard.arrays())
    for name, runner in _runners(engine, engine.group):
        # A class of the user's may have no state to take. Its group then never stops on the way.
        with suppress(InputError):
            arrays |= prefixed(f"{name}state/", state_of(runner.policy))
        arrays |= prefixed(f"{name}queue/", runner.queue.waiting)
    for name, run in _runs(engine, engine.group):
        for probe in run.probes:
            arrays |= prefixed(f"{name}{probe.key}/", probe.state)
        for label, own in run.estimator_runs.items():
            arrays |= prefixed(f"{name}{label}/", own.arrays())
    return arrays


def restore_snapshot(engine: Engine, group: RunGroup, arrays: Arrays) -> None:
    """Into the group's own engine, or into one of which it is a part."""
    engine.phase, engine.offset = position(engine.study, arrays)
    for name, totals in ((TOTALS, engine.totals), (SHARD, engine.shard)):
        if any(key.startswith(name) for key in arrays):
            totals.of(group).restore(arrays, name)
    for name, runner in _runners(engine, group):
        if state := under(f"{name}state/", arrays):
            runner.policy.state = {key: v.copy() for key, v in state.items()}  # type: ignore[union-attr]
        runner.queue.waiting = under(f"{name}queue/", arrays)
    for name, run in _runs(engine, group):
        for probe in run.probes:
            for key, values in probe.state.items():
                values[...] = arrays[f"{name}{probe.key}/{key}"]
        for label, own in run.estimator_runs.items():
            own.restore(arrays, f"{name}{label}/")


def _runs(engine: Engine, group: RunGroup) -> Iterator[tuple[str, PolicyRun]]:
    for index, repeat in group.run_keys:
        yield f"run/{index}/{repeat}/", engine.runs[index][engine.group.repeats.index(repeat)]


def _runners(engine: Engine, group: RunGroup) -> list[tuple[str, PolicyRunner]]:
    """Those that can have changed since they started."""
    found = [(f"reference/{repeat}/", runner) for repeat, runner in engine.references.items()]
    for name, run in _runs(engine, group):
        found.append((name, run.runner))
        found += [(f"{name}{label}/", own.runner) for label, own in run.estimator_runs.items()]
    found += [(f"{name}{key}/", copy) for name, p in found for key, copy in p.copies.items()]
    return [(name, p) for name, p in found if p.learns or (engine.study.warm and p.learner)]
