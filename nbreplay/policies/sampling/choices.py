"""From a policy's `Choice` to the sampler, with its shapes and values checked."""

import numpy as np
from numpy.typing import ArrayLike

from nbreplay.arrays import Floats, Ints
from nbreplay.errors import InputError, PolicyError, require
from nbreplay.policies.protocol import BetaScores, Choice, Gaussian, Greedy, Probabilities
from nbreplay.policies.sampling.sampler import (
    BETA,
    GAUSSIAN,
    GREEDY,
    PROBABILITIES,
    ROW,
    Cursor,
    Decisions,
    ReplayPlan,
    Scores,
    decide_block,
)

FAULTS = {
    GREEDY: "a score is NaN. Give every candidate a number.",
    GAUSSIAN: "a mean or deviation is NaN, infinite or negative. Give finite numbers, and sd ≥ 0.",
    PROBABILITIES: "its probabilities are invalid. They must be at least 0 and sum to 1 over the "
    "candidates.",
}


def to_scores(choice: Choice, rounds: int, width: int) -> Scores:
    first: ArrayLike
    second: ArrayLike = 0.0
    epsilon, loadings = 0.0, np.zeros((rounds, width, 0))
    if isinstance(choice, Greedy):
        kind, first, second, epsilon = GREEDY, choice.estimate, choice.bonus, choice.epsilon
        require(0 <= epsilon <= 1, f"epsilon is {epsilon}. It must be from 0 to 1.")
    elif isinstance(choice, Gaussian):
        kind, first, second = GAUSSIAN, choice.mean, choice.sd
        if choice.loadings is not None:
            loadings = _shaped(choice.loadings, (rounds, width, np.shape(choice.loadings)[-1]))
    elif isinstance(choice, BetaScores):
        kind, first, second = BETA, choice.mean, choice.sd
    elif isinstance(choice, Probabilities):
        kind, first = PROBABILITIES, choice.values
    else:
        raise InputError(
            f"it returned {type(choice).__name__}. Wrap the numbers in nbreplay.Greedy, Gaussian "
            "or Probabilities, to say what they mean."
        )
    value, spread = _shaped(first, (rounds, width)), _shaped(second, (rounds, width))
    empty = Scores.empty(kind, epsilon, 0, width, loadings.shape[2])
    return empty._replace(value=value, spread=spread, loadings=loadings)


def to_clusters(clusters: ArrayLike, rounds: int) -> Ints:
    array = np.asarray(clusters)
    require(
        array.shape == (rounds,) and array.dtype.kind in "iub",
        f"its clusters are {array.dtype} of shape {array.shape}. Give a whole number per round.",
    )
    return array.astype(np.int64)


def _shaped(values: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """One number may stand for all. Nothing else is broadcast: [K] could be meant as [n]."""
    array = np.asarray(values, dtype=np.float64)
    require(
        array.shape in (shape, ()),
        f"it returned an array of shape {array.shape}. Give {shape}: rounds by candidates.",
    )
    return np.require(array, requirements=["C", "W"]) if array.shape else np.full(shape, array)


def sample(
    scores: Scores, shift: int, plan: ReplayPlan, out: Decisions, records: Ints, cursor: Ints
) -> None:
    """`decide_block`, raising where the scores are invalid."""
    if not decide_block(scores, shift, plan, out, records, cursor):
        raise PolicyError(int(cursor[ROW]), FAULTS[scores.kind])


def sample_all(choice: Choice, width: int, plan: ReplayPlan, out: Decisions) -> None:
    """Decide a whole batch for a policy that does not learn."""
    rows = len(out.chosen)
    sample(to_scores(choice, rows, width), 0, plan, out, plan.count, Cursor().until(rows))
