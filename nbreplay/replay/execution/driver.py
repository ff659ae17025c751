"""Taking every group to the end of the log, here or on workers, with checkpoints on the way."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from msgspec import structs
from threadpoolctl import threadpool_limits

from nbreplay.errors import Interrupted
from nbreplay.replay.engine.loop import FINISHED, Engine, Observer
from nbreplay.replay.execution.assignment import assign_groups
from nbreplay.replay.execution.checkpoint import Checkpoint, GroupProgress, Progress
from nbreplay.replay.execution.checkpointer import Checkpointer
from nbreplay.replay.execution.tasks import Job, TaskRunner, Workers
from nbreplay.replay.options import ExecutionOptions
from nbreplay.replay.progress import Advance, Begin
from nbreplay.storage.layouts import PARTS


def run_pass(
    engine: Engine,
    job: Job,
    execution: ExecutionOptions,
    begin: Begin,
    folder: Path | None,
    checkpoint: Checkpoint | None,
    observers: Sequence[Observer],
    workers: Workers | None,
) -> Progress:
    """It leaves `engine`, which has all the runs in it, as if it had made the pass itself.

    Args:
        folder: where the parts of the trace go.
        observers: only for a pass that is neither shared out nor resumed.
        workers: those of `--jobs`, if they outlive this pass.
    """
    progress, parts = checkpoint and checkpoint.open(execution.resume), folder and folder / PARTS
    with ExitStack() as stack:
        if execution.parallel and not workers:
            workers = stack.enter_context(closing(_start_workers(execution)))
        if not progress:
            groups = assign_groups(engine, workers.count if workers else 1, job.tracing is not None)
            progress = Progress([*map(GroupProgress, groups)], [{} for _ in groups])
        checkpointer = Checkpointer(engine.study, progress, checkpoint, execution.checkpoint_every)
        advance = begin(checkpointer.total)
        advance(checkpointer.rows)
        stack.enter_context(checkpointer.deferring_interrupts())
        count = len(progress.groups)
        if workers:
            from nbreplay.replay.execution.dispatch import Dispatch

            Dispatch(engine, checkpointer, parts, workers).run(job, advance)
        else:
            if execution.jobs:
                stack.enter_context(threadpool_limits(1))
            # Groups that workers began go one after another.
            for number, each in enumerate(progress.groups):
                each.group = structs.replace(each.group, sharded=False)
                own = engine if count == 1 else Engine(engine.study, each.group)
                snapshot = progress.snapshots[number]
                runner = TaskRunner(job, own, snapshot, observers, overlap=not execution.jobs)
                with closing(runner):
                    _finish(runner, number, checkpointer, parts, lambda rows: advance(rows / count))
        if workers or count > 1:
            checkpointer.merge_into(engine)
    if checkpoint and checkpoint.keeps_end:
        checkpointer.save()
    return progress


def _start_workers(execution: ExecutionOptions) -> Workers:
    from nbreplay.replay.execution.dask_cluster import DaskWorkers
    from nbreplay.replay.execution.processes import ProcessWorkers

    if execution.scheduler is not None:
        return DaskWorkers(execution.scheduler)
    return ProcessWorkers(execution.jobs or 1)


def _finish(
    runner: TaskRunner, number: int, saver: Checkpointer, parts: Path | None, advance: Advance
) -> None:
    def enough(rows: int) -> bool:
        advance(rows)
        if saver.interrupted and not runner.resumability.possible():
            raise Interrupted(
                f"the run cannot be resumed, since {runner.resumability.obstacle!r} changes "
                "attributes other than `state`, a dict of numpy arrays."
            )
        return saver.due

    while runner.engine.phase != FINISHED:
        files = runner.advance(parts, enough)
        saver.record(number, runner.snapshot(), files)
        if runner.engine.phase != FINISHED:
            saver.between_tasks()
