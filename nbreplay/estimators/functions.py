"""Every estimator as a plain function, for people who bring their own weights.

The package's docstring explains the arrays.
"""

import math
from collections.abc import Callable
from typing import Any, TypedDict, Unpack

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from nbreplay.arrays import Floats
from nbreplay.data.validation import LARGEST
from nbreplay.errors import InputError, require
from nbreplay.estimators import basic, likelihood, shrunk
from nbreplay.estimators.basic import Estimator
from nbreplay.estimators.intervals import Estimate, Range, combine, reward_range
from nbreplay.estimators.nonstationary import NonStationaryDR
from nbreplay.estimators.observations import Observations
from nbreplay.estimators.weights import Weights
from nbreplay.storage.arguments import plain

Rows = ArrayLike


class Options(TypedDict, total=False):
    """The keywords that every estimator's function takes."""

    reward_range: tuple[float, float]
    """The possible rewards. Default: 0 to 1 for clicks, else the extremes of `reward`."""
    users: ArrayLike
    """Each row's user, where users repeat."""
    size: ArrayLike
    """How many events each row of a down-sampled log stands for."""


def replay(reward: Rows, accepted: Rows, **options: Unpack[Options]) -> Estimate:
    """The replay estimate: the mean of the rewards where `accepted` is true."""
    return _run(basic.Replay, options, reward, accepted)


def ips(reward: Rows, weight: Rows, **options: Unpack[Options]) -> Estimate:
    """Inverse propensity scoring: mean(w·r)."""
    return _run(basic.IPS, options, reward, weight)


def snips(reward: Rows, weight: Rows, **options: Unpack[Options]) -> Estimate:
    """Self-normalised inverse propensity scoring: Σ w·r / Σ w.

    Examples:
        >>> nbreplay.estimators.snips(reward=[1, 0, 0, 1], weight=[3, 1, 0, 0]).value
        0.75
    """
    return _run(basic.SNIPS, options, reward, weight)


def dm(direct: Rows, **options: Unpack[Options]) -> Estimate:
    """The direct method: mean(d), without an interval."""
    return _run(basic.DM, options, direct, np.ones(np.shape(direct)), direct, direct)


def dr(
    reward: Rows, weight: Rows, predicted: Rows, direct: Rows, **options: Unpack[Options]
) -> Estimate:
    """The doubly robust estimate: mean(d + w·(r − q)).

    Examples:
        >>> half = [0.5] * 4
        >>> nbreplay.estimators.dr([1, 0, 0, 1], [3, 1, 0, 0], half, half).value
        0.75
    """
    return _run(basic.DR, options, reward, weight, predicted, direct)


def sndr(
    reward: Rows, weight: Rows, predicted: Rows, direct: Rows, **options: Unpack[Options]
) -> Estimate:
    """The self-normalised doubly robust estimate: mean(d) + Σ w·(r − q) / Σ w."""
    return _run(basic.SNDR, options, reward, weight, predicted, direct)


def clipped_ips(
    reward: Rows, weight: Rows, threshold: float | None = None, **options: Unpack[Options]
) -> Estimate:
    """IPS with the weight min(w, λ). The data choose λ unless `threshold` gives it."""
    return _run(shrunk.ClippedIPS, options, reward, weight, threshold=threshold)


def subgaussian_ips(
    reward: Rows, weight: Rows, threshold: float | None = None, **options: Unpack[Options]
) -> Estimate:
    """IPS with the weight w / (1 − λ + λw). The data choose λ unless `threshold` gives it."""
    return _run(shrunk.SubGaussianIPS, options, reward, weight, threshold=threshold)


def _shrunk_dr(kind: type[Estimator], name: str) -> Callable[..., Estimate]:
    def estimate(
        reward: Rows,
        weight: Rows,
        predicted: Rows,
        direct: Rows,
        threshold: float | None = None,
        **options: Unpack[Options],
    ) -> Estimate:
        return _run(kind, options, reward, weight, predicted, direct, threshold=threshold)

    estimate.__name__ = estimate.__qualname__ = name
    estimate.__doc__ = kind.__doc__
    return estimate


clipped_dr = _shrunk_dr(shrunk.ClippedDR, "clipped_dr")
switch_dr = _shrunk_dr(shrunk.SwitchDR, "switch_dr")
dr_shrink = _shrunk_dr(shrunk.ShrinkageDR, "dr_shrink")
subgaussian_dr = _shrunk_dr(shrunk.SubGaussianDR, "subgaussian_dr")


def empirical_likelihood(
    reward: Rows, weight: Rows, max_weight: float = math.inf, **options: Unpack[Options]
) -> Estimate:
    """The empirical likelihood estimate. `max_weight` is the largest possible weight."""
    return _run(likelihood.EmpiricalLikelihood, options, reward, weight, max_weight=max_weight)


def cressie_read(
    reward: Rows, weight: Rows, max_weight: float = math.inf, **options: Unpack[Options]
) -> Estimate:
    """The closed-form relative of `empirical_likelihood`."""
    return _run(likelihood.CressieRead, options, reward, weight, max_weight=max_weight)


def dr_replay(
    reward: Rows,
    weight: Rows,
    predicted: Rows,
    direct: Rows,
    quantile: float = 0.01,
    **options: Unpack[Options],
) -> Estimate:
    """DR with each row counted by c, a running low quantile of 1/w that starts at 1 / max w."""
    rows, rewards = _observations(options, reward, weight, predicted, direct)
    first_constant = 1 / max(float(rows.weight.max()), 1.0)
    estimator = NonStationaryDR(rewards, plain(quantile), constant=first_constant)
    for period in estimator.periods(np.arange(len(rows.reward))):
        estimator.add(rows.filter(period))
    return _estimate(estimator, rows, rewards)


def _run(kind: Callable[..., Estimator], options: Options, *arrays: Rows, **own: Any) -> Estimate:
    rows, rewards = _observations(options, *arrays)
    estimator = kind(rewards, **plain(own))
    estimator.add(rows)
    return _estimate(estimator, rows, rewards)


def _estimate(estimator: Estimator, rows: Observations, rewards: Range) -> Estimate:
    weights = Weights()
    weights.add(rows)
    return combine([estimator.result(weights)] if weights.effective_size else [], rewards)


def _observations(
    options: Options,
    reward: Rows,
    weight: Rows,
    predicted: Rows | None = None,
    direct: Rows | None = None,
) -> tuple[Observations, Range]:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    n = np.size(reward)
    require(n > 0, "reward is empty. Give at least one row.")
    r, w = _checked("reward", reward, n), _checked("weight", weight, n, lowest=0)
    q, d = (
        np.zeros(n) if v is None else _checked(name, v, n)
        for name, v in (("predicted", predicted), ("direct", direct))
    )
    size = _checked("size", options.get("size", np.ones(n)), n, lowest=1e-300)
    units = None
    if "users" in options:
        users = pl.Series(np.asarray(options["users"]))
        require(
            len(users) == n and not users.has_nulls(), f"users must name one for each of {n} rows."
        )
        units = users.rank("dense").cast(pl.Int64).to_numpy()
    binary = bool(np.isin(r, (0, 1)).all())
    rewards = reward_range(float(r.min()), float(r.max()), binary, options.get("reward_range"))
    return Observations(r, w, size, w > 0, q, d, units), rewards


def _checked(name: str, values: Rows, n: int, lowest: float = -LARGEST) -> Floats:
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers.") from error
    require(
        array.shape == (n,), f"{name} has the shape {array.shape}. Give one number per row: ({n},)."
    )
    if len(bad := np.flatnonzero(~((array >= lowest) & (array < LARGEST)))):
        sign = "" if lowest < 0 else ", and positive" if lowest else ", and not negative"
        raise InputError(f"{name} is {array[bad[0]]} at row {bad[0]}. It must be finite{sign}.")
    return array
