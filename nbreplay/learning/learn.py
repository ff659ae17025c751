"""`learn`: hold rows out, train on the others, write one policy, and judge it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nbreplay.data.importers.staging import scratch_folder
from nbreplay.data.log import Log
from nbreplay.errors import InputError, require
from nbreplay.estimators.registry import DEFAULT_ESTIMATORS
from nbreplay.learning.learners import TREE, parse_learners
from nbreplay.learning.result import Learned
from nbreplay.learning.training import Training, train, usable_learners
from nbreplay.learning.tree import MOST_DEPTH
from nbreplay.policies.saved import write_policies
from nbreplay.policies.specs import always_playing
from nbreplay.replay.evaluation import Evaluation
from nbreplay.replay.options import RIDGE, Options
from nbreplay.replay.progress import progress_bar
from nbreplay.replay.results.answer import answer
from nbreplay.replay.results.result import Result
from nbreplay.replay.results.standings import LOGGED
from nbreplay.replay.setup.training import holdout_split, open_side
from nbreplay.storage.arguments import plain_arguments
from nbreplay.storage.paths import PathLike

_UNCHECKED_SUPPORT = (
    "The log has only the logged actions' probabilities, so learning could not keep the policy "
    "from actions that the logger never plays in some contexts. Log all, as logging_probs."
)


@plain_arguments
def learn(
    log: Any,
    output: PathLike,
    *,
    learners: Sequence[str] | None = None,
    depth: int | None = None,
    holdout: float = 0.3,
    holdout_by: str | None = None,
    floor: float = 0.0,
    guardrails: Mapping[str, float] | Sequence[str] | None = None,
    metrics: Sequence[str] | None = None,
    action_cost: Mapping[Any, float] | None = None,
    estimators: Sequence[str] = DEFAULT_ESTIMATORS,
    reward_model: Any = RIDGE,
    reward_range: tuple[float, float] | None = None,
    seed: int = 0,
    map: Mapping[str, str] | None = None,
    features: Sequence[str] | None = None,
    items: Any = None,
    logging: str | None = None,
    logging_temperature: float | None = None,
    where: str | None = None,
    on_invalid: str = "stop",
    user_key: Sequence[str] | None = None,
    continuous: tuple[float, float] | None = None,
    all_items: bool = False,
    unit_cost: Mapping[Any, float] | None = None,
    price: float = 1.0,
    against: Any = None,
    out: PathLike | None = None,
    force: bool = False,
    progress: bool = False,
) -> Learned:
    """Learn a policy from a log, write it, and judge it on rows that it never saw.

    The arguments that are not explained here are those of `evaluate`.

    Args:
        output: the file for `load_policy`. It is written whether or not the policy is better.
        learners: those to choose among; by default all. They are "greedy", "dr", "ips" and
            "smoothing", each also with "-linear" or "-network" after it, "tree" and "sparse".
        depth: of the tree. By default 2.
        holdout: the share of the rows that judges the policy, and has no part in making it.
        reward_model: the one behind the DR scores, in training and in judging.
        against: the policy to beat. By default it is the logging policy, and on a table with every
            outcome the single action that is best on the training rows.
        out: a folder for the run on the held-out rows, for `report`.

    Raises:
        InputError: with the cause and a remedy.

    Examples:
        >>> log = nbreplay.simulate("linear", "log.parquet", rows=2000, actions=3, dim=4).path
        >>> learned = nbreplay.learn(log, "next.policy", learners="greedy-linear")
        >>> learned.learner, learned.to_frame().height
        ('greedy-linear', 2)
    """
    keywords = dict(locals())
    for own in ("log", "output", "learners", "depth", "against", "progress"):
        del keywords[own]
    options, names = (
        Options.of(**keywords, against=LOGGED if against is None else against),
        parse_learners(learners),
    )
    _check(options, names, depth)
    # All that saving a learner's evaluation would refuse is refused before any work.
    saving = replace(options, output=replace(options.output, save_policy=output))
    source = Evaluation(log, "epsilon-greedy", saving).source
    with progress_bar(progress, "Learning a policy") as begin, scratch_folder(output) as folder:
        whole = Log(source, options.log)
        names = usable_learners(whole, names)
        held_out, asked, remedy = holdout_split(whole, holdout, holdout_by)
        open_side(whole, held_out, asked, remedy)
        rows = open_side(whole, replace(held_out, held_out=False), asked, remedy)
        training = train(rows, names, depth or 2, options, folder, begin)
        write_policies(output, [training.stored])
        loading = replace(options, learning=replace(options.learning, load_policy=[output]))
        if against is None and whole.layout.is_full_information:
            loading = replace(loading, estimation=replace(options.estimation, against=_best(rows)))
        try:
            evaluation = Evaluation(log, (), loading)
            evaluation.source = source
            result = evaluation.run(begin)
        except InputError as error:
            raise InputError(f"{output} was written, but cannot be judged: {error}") from error
    if not (rows.has_logging_probs or rows.statistics.uniform):
        warnings = [*result.log.warnings, _UNCHECKED_SUPPORT]
        result = replace(result, log=replace(result.log, warnings=warnings))
    return _learned(os.fspath(output), training, result, floor)


def _check(options: Options, learners: Sequence[str], depth: int | None) -> None:
    if depth is not None:
        is_whole = isinstance(depth, int) and 1 <= depth <= MOST_DEPTH
        require(is_whole, f"--depth must be a whole number from 1 to {MOST_DEPTH}.")
        require(TREE in learners, "--depth is that of the tree. Add --learner tree, or drop it.")
    require(options.learning.holdout is not None, "learn needs a holdout, such as 0.3.")
    require(options.output.out is not None or not options.output.force, "--force needs --out RUN.")


def _best(log: Log) -> Any:
    """The best of the actions that every row offers, or else the uniform choice."""
    totals, rows = np.zeros((2, len(log.actions)))
    for batch in log.batches(features=False):
        offered = batch.candidates[batch.offered]
        np.add.at(totals, offered, (batch.weight[:, None] * batch.all_rewards)[batch.offered])
        np.add.at(rows, offered, 1)
    if not (always := rows == log.statistics.rows).any():
        return LOGGED
    return always_playing(log.actions.ids[int(np.where(always, totals, -np.inf).argmax())])


def _learned(file: str, training: Training, result: Result, floor: float) -> Learned:
    record, (comparison,) = training.stored.record, result.comparisons
    advice = answer(result.log, result.results, result.comparisons, result.reference)
    return Learned(
        file=file,
        learner=record.label,
        tried=training.tried,
        training_rows=record.rows,
        held_out_rows=result.log.rows,
        floor=float(floor),
        improves=advice.verdict == "ship",
        difference=comparison.difference,
        low=comparison.low,
        high=comparison.high,
        advice=advice,
        rules=training.rules,
        evaluation=result,
    )
