"""Taking every lane to the end of the log, here or on workers, with checkpoints on the way."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs
from threadpoolctl import threadpool_limits

from nbreplay.errors import Interrupted
from nbreplay.replay.engine.loop import FINISHED, Engine, Watcher
from nbreplay.replay.execution.assignment import plan_lanes
from nbreplay.replay.execution.checkpoint import Checkpoint, Course, Progress
from nbreplay.replay.execution.checkpointer import Keeper
from nbreplay.replay.execution.options import Work
from nbreplay.replay.execution.tasks import Job, Runner
from nbreplay.replay.progress import Advance, Begin
from nbreplay.replay.trace.recorder import Tracing

if TYPE_CHECKING:
    from nbreplay.replay.execution.dask_cluster import Cluster
    from nbreplay.replay.execution.processes import Pool


def drive(
    engine: Engine,
    work: Work,
    begin: Begin,
    checkpoint: Checkpoint | None = None,
    tracing: Tracing | None = None,
    parts: Path | None = None,
    watchers: Sequence[Watcher] = (),
    pool: "Pool | None" = None,
) -> Keeper:
    """It leaves `engine`, which has all the lanes in it, as if it had made the pass itself.

    Args:
        parts: the folder for the trace.
        watchers: only for a pass that is neither shared out nor resumed.
        pool: the workers of `--jobs`, if they outlive this pass.
    """
    job, progress = Job(engine.study, tracing), checkpoint and checkpoint.open(work.resume)
    with ExitStack() as stack:
        workers: Pool | Cluster | None = pool
        if work.parallel and not pool:
            workers = stack.enter_context(closing(_workers(work)))
        if not progress:
            lanes = plan_lanes(engine, workers.count if workers else 1, tracing is not None)
            progress = Progress([*map(Course, lanes)], [{} for _ in lanes])
        keeper = Keeper(engine.study, progress, checkpoint, work.checkpoint_every)
        advance = begin(keeper.total)
        advance(keeper.rows)
        stack.enter_context(keeper.stopping_gently())
        if workers:
            from nbreplay.replay.execution.dispatch import Dispatch

            Dispatch(engine, keeper, parts).run(job, workers, advance)
            return keeper
        if work.jobs:
            stack.enter_context(threadpool_limits(1))
        # Lanes that workers began go one after another.
        count = len(progress.courses)
        for number, course in enumerate(progress.courses):
            course.lane = structs.replace(course.lane, in_pieces=False)
            own = engine if count == 1 else Engine(engine.study, course.lane)
            runner = Runner(job, own, progress.snapshots[number], watchers, overlap=not work.jobs)
            with closing(runner):
                _finish(runner, number, keeper, parts, lambda rows: advance(rows / count))
        if count > 1:
            keeper.gather(engine)
    return keeper


def _workers(work: Work) -> "Pool | Cluster":
    from nbreplay.replay.execution.dask_cluster import Cluster
    from nbreplay.replay.execution.processes import Pool

    return Pool(work.jobs or 1) if work.scheduler is None else Cluster(work.scheduler)


def _finish(
    runner: Runner, number: int, keeper: Keeper, parts: Path | None, advance: Advance
) -> None:
    def enough(rows: int) -> bool:
        advance(rows)
        if keeper.interrupted and not runner.pausing.possible():
            raise Interrupted(
                f"the run cannot be resumed, since {runner.pausing.obstacle!r} changes attributes "
                "other than `state`, a dict of numpy arrays."
            )
        return keeper.due

    while runner.engine.phase != FINISHED:
        files = runner.leg(parts, enough)
        keeper.note(number, runner.snapshot(), files)
        if runner.engine.phase != FINISHED:
            keeper.between_legs()
