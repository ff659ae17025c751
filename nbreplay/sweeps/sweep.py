"""`sweep`: which parameters are best on this log, and what are they worth?"""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from nbreplay.charts import check_picture
from nbreplay.errors import InputError, first_line, require
from nbreplay.replay.engine.loop import Engine
from nbreplay.replay.engine.study import ENOUGH_ACCEPTED
from nbreplay.replay.evaluation import Evaluation
from nbreplay.replay.execution.checkpoint import (
    Checkpoint,
    Identity,
    checkpoint_output,
    locked_folder,
    partial_folder,
)
from nbreplay.replay.forecast import Forecast
from nbreplay.replay.progress import progress_bar
from nbreplay.replay.results.result import Result
from nbreplay.replay.trace.origins import inputs_of
from nbreplay.storage.access import require_permission
from nbreplay.storage.arguments import plain_arguments
from nbreplay.storage.atomic import whole_folder
from nbreplay.storage.guard import Folder, guard_outputs
from nbreplay.storage.layouts import PARTS
from nbreplay.storage.paths import PathLike
from nbreplay.sweeps.outcome import STARVED, Sweep
from nbreplay.sweeps.passes import SweepPasses
from nbreplay.sweeps.point import Point

T = TypeVar("T")
_ENTRIES = ("sweep.json", "sweep.svg", "identity.json")
_LEAST_ACCEPTED_SHARE = 0.05


@plain_arguments
def sweep(
    log: Any,
    policies: str | Sequence[str],
    grid: Mapping[str, Sequence[Any]],
    *,
    judge: float = 0.5,
    versus: str | None = None,
    plot: PathLike | None = None,
    out: PathLike | None = None,
    force: bool = False,
    progress: bool = False,
    **keywords: Any,
) -> Sweep:
    """Rank a grid of parameters in one pass, and judge the best on rows that did not choose it.

    Args:
        policies: a SPEC or several, to which the grid's parameters are added.
        grid: the values of each parameter, as in {"alpha": [0.1, 1]}. All combinations are run.
        judge: the share of the users, or else rows, that only the winner meets; it starts afresh
            there. With 0, all rows rank, and nothing corrects the best value.
        versus: plot against "gini", "bytes" or "synchronisations", and not the parameters.
        plot: a picture to write, .svg, .png or .pdf.
        out: a folder for sweep.json and sweep.svg. Checkpoints are kept beside it.
        keywords: those of `evaluate`, such as `repeats`, `jobs` and `resume`, but for the ones
            about saved policies, decisions and traces. `against` is compared with the winner.

    Examples:
        >>> log = nbreplay.simulate("linear", "log.parquet", rows=2000, actions=3, dim=4).path
        >>> nbreplay.sweep(log, "linucb", {"alpha": [0.1, 1, 10]}).to_frame().height
        3
    """
    passes = SweepPasses(log, policies, grid, judge, versus, out, keywords)
    folder = passes.folder
    require(out is not None or not force, "--force needs --out FOLDER.")
    if plot is not None:
        check_picture(plot)
    finished = out is not None and (Path(out) / _ENTRIES[0]).is_file()
    kept = None if out is None else Folder(out, "sweep", _ENTRIES, finished)
    inputs = inputs_of(log, list(passes.settings), passes.options)
    guard_outputs([plot, kept, checkpoint_output(folder)], inputs)
    if finished:
        taken = f"{out} holds a finished sweep. Name another folder, or use --force."
        require(force or passes.options.execution.resume, taken)
    with ExitStack() as stack:
        workers = stack.enter_context(passes.workers())
        is_resumed = finished and not force
        if out is not None and is_resumed:
            passes.finished.append(_read(Path(out) / _ENTRIES[2], dict[str, str]))
        first = passes.choosing()
        identity = passes.identify(first) if folder else Identity({}, {})
        if out is not None and is_resumed:
            identity.require_same(passes.finished[0], f"the sweep in {out}")
            if plot is None and not partial_folder(out).exists():
                return _read(Path(out) / _ENTRIES[0], Sweep)
        if folder:
            stack.enter_context(locked_folder(folder))

        def run(evaluation: Evaluation, name: str, identity: Identity) -> Result:
            checkpoint = Checkpoint(folder, name, identity, keeps_end=True) if folder else None
            with progress_bar(progress) as begin:
                return evaluation.replay(begin, checkpoint, workers=workers)

        judging = winner = None
        choosing = _marked_if_starved(run(first, "choosing", identity), first.engine)
        points = [Point.of(each, passes.settings[each.policy].values) for each in choosing.results]
        ranking = sorted(points, key=lambda p: (p.value is None, -(p.value or 0)))
        if judge and (best := ranking[0]).value is not None:
            of_winner = identity.plus("the winner", best.policy, default=None)
            judging = run(passes.judging(best.policy), "judging", of_winner)
            winner = Point.of(judging.results[0], best.grid)
        found = Sweep(ranking, winner, choosing, judging)
        chart = found.plot(versus)
        if plot is not None:
            chart.save(plot)
        if out is not None and folder is not None:
            with whole_folder(out, _ENTRIES, within=folder / PARTS) as draft:
                (draft / _ENTRIES[0]).write_text(json.dumps(found.to_dict(), indent=2) + "\n")
                (draft / _ENTRIES[2]).write_text(json.dumps(identity.values, indent=2) + "\n")
                chart.save(draft / _ENTRIES[1])
    return found


def _marked_if_starved(result: Result, engine: Engine) -> Result:
    """Settings that are best for a learner's first rounds explore too little for the rest."""
    study, rows = engine.study, result.log.rows
    learns = any(runner.learns for runner in engine.first_repeats.values())
    enough = max(ENOUGH_ACCEPTED, _LEAST_ACCEPTED_SHARE * rows)
    if not learns or study.rule.teaches_rejected_rows or study.expected_accepted >= enough:
        return result
    warning = (
        f"{STARVED}: each learner gets about {study.expected_accepted:,.0f} of the {rows:,} "
        "rounds, and the setting that is best over so few may be the worst over all. Rank them on "
        "all rounds with --learn-from completed."
    )
    return replace(result, log=replace(result.log, warnings=[warning, *result.log.warnings]))


def forecast_sweep(
    log: Any, policies: Any, grid: Mapping[str, Any], judge: float, **keywords: Any
) -> Forecast:
    """Of the pass that ranks. The winner's adds that of one policy."""
    shared = {k: v for k, v in keywords.items() if k not in ("versus", "plot", "out", "force")}
    shared |= {"resume": False, "checkpoint": None}
    passes = SweepPasses(log, policies, grid, judge, keywords.get("versus"), None, shared)
    return passes.choosing().forecast()


def _read(file: Path, kind: type[T]) -> T:
    require_permission(file)
    try:
        return msgspec.json.decode(file.read_bytes(), type=kind)
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(f"{file} cannot be read ({first_line(error)}). Use --force.") from error
