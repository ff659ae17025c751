"""Online logistic regression with a Gaussian posterior, on top of the ridge regressions.

Around the log-odds z, with s = σ(z), a reward r says as much as the target z + (r − s)/w with the
weight w = s(1 − s) says to a ridge regression. Each reward is taken in around the log-odds that
the posterior has after it. Early rewards are judged by a model that knows little, so the first
ones are kept, and all of them are taken in again each time that their number has doubled.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from nbreplay.arrays import Floats, Ints
from nbreplay.kernels.algebra import dot
from nbreplay.kernels.jit import cached_kernel, generic_kernel, inlined, kernel
from nbreplay.policies.compiled import KernelArgs, KernelRounds, no_cluster, replay_rows
from nbreplay.policies.linear.disjoint import observe_disjoint, score_disjoint
from nbreplay.policies.linear.hybrid import observe_hybrid, score_hybrid
from nbreplay.policies.linear.ridge import RidgeBank, reset_all
from nbreplay.policies.sampling.sampler import Scores

KEPT_ROWS = 16_384
_FIRST_REFIT, _NEWTON_STEPS, _LONGEST_STEP = 16, 3, 1.5
_LARGEST_LOGIT, _HALVINGS = 15.0, 12


class Laplace(NamedTuple):
    """A logistic model.

    Attributes:
        linear: the regressions of the log-odds. They shrink toward their `rewards.moments[1]`.
        unit: the same ones, with plain standard deviations as their bonuses.
        adapts: whether that centre follows the mean reward so far.
        kept: the first rewards' rounds, each with its played action alone. The last is scratch.
        rewards, logits: their rewards, and the log-odds around which each was last taken in.
        totals: the rewards' count and sum.
        one: room for the score of one action.
    """

    linear: Any
    unit: Any
    banks: tuple[RidgeBank, RidgeBank]
    adapts: bool
    kept: KernelRounds
    rewards: Floats
    logits: Floats
    totals: Floats
    one: Scores


@kernel
def _sigmoid(logit: float) -> float:
    return 1 / (1 + math.exp(-logit))


@kernel
def _bounded(value: float, reach: float) -> float:
    return min(max(value, -reach), reach)


@kernel
def posterior_mode(mean: float, variance: float, reward: float) -> float:
    """The z with z = mean + variance·(reward − σ(z)), by bisection and one Newton step."""
    low, high = mean, mean + variance * (reward - _sigmoid(mean))
    low, high = _bounded(min(low, high), _LARGEST_LOGIT), _bounded(max(low, high), _LARGEST_LOGIT)
    for _ in range(_HALVINGS):
        if high - low < 0.02:
            break
        middle = (low + high) / 2
        if middle < mean + variance * (reward - _sigmoid(middle)):
            low = middle
        else:
            high = middle
    z = (low + high) / 2
    s = _sigmoid(z)
    step = (mean + variance * (reward - s) - z) / (1 + variance * s * (1 - s))
    return _bounded(z + step, _LARGEST_LOGIT)


@kernel
def _as_regression(logit: float, reward: float) -> tuple[float, float]:
    """The target, and the root of its weight."""
    s = _sigmoid(logit)
    return logit + (reward - s) / (s * (1 - s)), math.sqrt(s * (1 - s))


@kernel
def _copy(source: Floats | Ints, target: Any) -> None:
    for j in range(len(source)):
        target[j] = source[j]


@kernel
def _keep(m: Laplace, seen: KernelRounds, i: int, played: int, reward: float) -> int:
    """Note a reward, and give the place of its round in `kept`."""
    at = min(int(m.totals[0]), len(m.rewards) - 1)
    _copy(seen.context[i], m.kept.context[at])
    _copy(seen.arms[i, played], m.kept.arms[at, 0])
    m.kept.candidates[at, 0], m.kept.user[at] = seen.candidates[i, played], seen.user[i]
    m.rewards[at] = min(max(reward, 0.0), 1.0)
    m.totals[0] += 1
    m.totals[1] += m.rewards[at]
    if m.adapts:
        odds = (m.totals[1] + 0.5) / (m.totals[0] - m.totals[1] + 0.5)
        m.linear.rewards.moments[1] = math.log(odds)
    return at


@generic_kernel
def _update(
    score: Callable[..., None], observe: Callable[..., bool], m: Laplace, at: int, count: int
) -> bool:
    """Take in the round at `at`, which is reward number `count`, and refit if it is time."""
    mean, sd, loadings = m.one.value[0], m.one.spread[0], m.one.loadings[0]
    refits = _FIRST_REFIT <= count < len(m.rewards) and count & (count - 1) == 0
    for step in range(1 + _NEWTON_STEPS * refits):
        first = 0 if step else at
        for row in range(first, at + 1):
            score(m.unit, m.kept, row, mean, sd, loadings)
            if step:
                moved = m.logits[row] + _bounded(mean[0] - m.logits[row], _LONGEST_STEP * step)
                m.logits[row] = _bounded(moved, _LARGEST_LOGIT)
            else:
                variance = sd[0] ** 2 + dot(loadings[0], loadings[0], loadings.shape[1])
                m.logits[row] = posterior_mode(mean[0], variance, m.rewards[row])
        if step:
            reset_all(m.banks[0])
            reset_all(m.banks[1])
        for row in range(first, at + 1):
            target, root = _as_regression(m.logits[row], m.rewards[row])
            if not observe(m.unit, m.kept, row, target, root):
                return False
    return True


@inlined
def _score_disjoint(
    m: Laplace, seen: KernelRounds, i: int, mean: Floats, spread: Floats, loadings: Floats
) -> None:
    score_disjoint(m.linear, seen, i, mean, spread, loadings)


@kernel
def _update_disjoint(m: Laplace, seen: KernelRounds, i: int, played: int, reward: float) -> bool:
    at = _keep(m, seen, i, played, reward)
    return _update(score_disjoint, observe_disjoint, m, at, int(m.totals[0]))


@cached_kernel
def replay_disjoint(model: Laplace, seen: KernelRounds, task: KernelArgs) -> int:
    return replay_rows(_score_disjoint, _update_disjoint, no_cluster, model, seen, task)


@inlined
def _score_hybrid(
    m: Laplace, seen: KernelRounds, i: int, mean: Floats, spread: Floats, loadings: Floats
) -> None:
    score_hybrid(m.linear, seen, i, mean, spread, loadings)


@kernel
def _update_hybrid(m: Laplace, seen: KernelRounds, i: int, played: int, reward: float) -> bool:
    at = _keep(m, seen, i, played, reward)
    return _update(score_hybrid, observe_hybrid, m, at, int(m.totals[0]))


@cached_kernel
def replay_hybrid(model: Laplace, seen: KernelRounds, task: KernelArgs) -> int:
    return replay_rows(_score_hybrid, _update_hybrid, no_cluster, model, seen, task)
