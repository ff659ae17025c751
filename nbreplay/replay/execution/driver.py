"""Taking every lane to the end of the log, here or on workers, with checkpoints on the way."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs
from threadpoolctl import threadpool_limits

from nbreplay.errors import Interrupted
from nbreplay.replay.engine.loop import FINISHED, Engine, Observer
from nbreplay.replay.execution.assignment import assign_groups
from nbreplay.replay.execution.checkpoint import Checkpoint, GroupProgress, Progress
from nbreplay.replay.execution.checkpointer import Checkpointer
from nbreplay.replay.execution.options import ExecutionOptions
from nbreplay.replay.execution.tasks import Job, TaskRunner
from nbreplay.replay.progress import Advance, Begin
from nbreplay.replay.trace.recorder import Tracing

if TYPE_CHECKING:
    from nbreplay.replay.execution.dask_cluster import DaskWorkers
    from nbreplay.replay.execution.processes import ProcessWorkers


def run_pass(
    engine: Engine,
    execution: ExecutionOptions,
    begin: Begin,
    checkpoint: Checkpoint | None = None,
    tracing: Tracing | None = None,
    parts: Path | None = None,
    observers: Sequence[Observer] = (),
    pool: "ProcessWorkers | None" = None,
) -> Checkpointer:
    """It leaves `engine`, which has all the lanes in it, as if it had made the pass itself.

    Args:
        parts: the folder for the trace.
        observers: only for a pass that is neither shared out nor resumed.
        pool: the workers of `--jobs`, if they outlive this pass.
    """
    job, progress = Job(engine.study, tracing), checkpoint and checkpoint.open(execution.resume)
    with ExitStack() as stack:
        workers: ProcessWorkers | DaskWorkers | None = pool
        if execution.parallel and not pool:
            workers = stack.enter_context(closing(_workers(execution)))
        if not progress:
            groups = assign_groups(engine, workers.count if workers else 1, tracing is not None)
            progress = Progress([*map(GroupProgress, groups)], [{} for _ in groups])
        checkpointer = Checkpointer(engine.study, progress, checkpoint, execution.checkpoint_every)
        advance = begin(checkpointer.total)
        advance(checkpointer.rows)
        stack.enter_context(checkpointer.deferring_interrupts())
        if workers:
            from nbreplay.replay.execution.dispatch import Dispatch

            Dispatch(engine, checkpointer, parts).run(job, workers, advance)
            return checkpointer
        if execution.jobs:
            stack.enter_context(threadpool_limits(1))
        # Lanes that workers began go one after another.
        count = len(progress.groups)
        for number, group_progress in enumerate(progress.groups):
            group_progress.group = structs.replace(group_progress.group, sharded=False)
            own = engine if count == 1 else Engine(engine.study, group_progress.group)
            runner = TaskRunner(
                job, own, progress.snapshots[number], observers, overlap=not execution.jobs
            )
            with closing(runner):
                _finish(runner, number, checkpointer, parts, lambda rows: advance(rows / count))
        if count > 1:
            checkpointer.merge_into(engine)
    return checkpointer


def _workers(execution: ExecutionOptions) -> "ProcessWorkers | DaskWorkers":
    from nbreplay.replay.execution.dask_cluster import DaskWorkers
    from nbreplay.replay.execution.processes import ProcessWorkers

    return (
        ProcessWorkers(execution.jobs or 1)
        if execution.scheduler is None
        else DaskWorkers(execution.scheduler)
    )


def _finish(
    runner: TaskRunner,
    number: int,
    checkpointer: Checkpointer,
    parts: Path | None,
    advance: Advance,
) -> None:
    def enough(rows: int) -> bool:
        advance(rows)
        if checkpointer.interrupted and not runner.resumability.possible():
            raise Interrupted(
                f"the run cannot be resumed, since {runner.resumability.obstacle!r} changes "
                "attributes other than `state`, a dict of numpy arrays."
            )
        return checkpointer.due

    while runner.engine.phase != FINISHED:
        files = runner.advance(parts, enough)
        checkpointer.record(number, runner.snapshot(), files)
        if runner.engine.phase != FINISHED:
            checkpointer.between_tasks()
