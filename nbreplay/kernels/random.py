"""Counter-based random numbers: each is a pure function of (seed, stream, row, index).

No generator has a state, so a draw cannot depend on the batch size, on other policies in the
run, or on where a run was resumed.
"""

import hashlib
import math

import numpy as np

from nbreplay.arrays import Floats, Ints, read_only
from nbreplay.kernels.jit import cached_kernel, inlined, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)

# Acklam's rational approximation to the normal quantile, highest power first.
_MID_TOP = (
    -39.69683028665376,
    220.9460984245205,
    -275.9285104469687,
    138.3577518672690,
    -30.66479806614716,
    2.506628277459239,
)
_MID_BOTTOM = (
    -54.47609879822406,
    161.5858368580409,
    -155.6989798598866,
    66.80131188771972,
    -13.28068155288572,
    1.0,
)
_TAIL_TOP = (
    -0.007784894002430293,
    -0.3223964580411365,
    -2.400758277161838,
    -2.549732539343734,
    4.374664141464968,
    2.938163982698783,
)
_TAIL_BOTTOM = (
    0.0,
    0.007784695709041462,
    0.3224671290700398,
    2.445134137142996,
    3.754408661907416,
    1.0,
)

NORMAL_TAIL = 0.02425

_CDF_REACH, _CDF_STEP = 8.0, 1 / 128
_KNOTS = np.arange(-_CDF_REACH, _CDF_REACH + _CDF_STEP, _CDF_STEP)
_CDF = np.array([math.erfc(-knot / math.sqrt(2)) / 2 for knot in _KNOTS])
_CDF_SLOPE = _CDF_STEP * np.exp(-(_KNOTS**2) / 2) / math.sqrt(2 * math.pi)
_TAIL_ROOT = (
    3.6656780667399786e-09,
    -7.179642690823416e-08,
    7.383468861474789e-07,
    -3.654525547027447e-06,
    1.3965764754211878e-05,
    4.0635085669315886e-05,
    3.741357863737733e-05,
    0.003283700876099169,
    0.02113776819318672,
    0.04986778504178091,
    1.0,
)
"""A least-squares fit from 0 to 8.5 of (2Φ(−x))^(−1/16), the highest power first."""


@kernel
def _mix(state: np.uint64) -> np.uint64:
    """The output function of SplitMix64 (Steele, Lea and Flood 2014)."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@kernel
def uniform(key: int, row: int, index: int) -> float:
    """Strictly between 0 and 1."""
    start = _mix(np.uint64(key) + np.uint64(row) * _GOLDEN)
    bits = _mix(start + np.uint64(index + 1) * _GOLDEN)
    return (float(np.int64(bits >> np.uint64(12))) + 0.5) * 2.0**-52


@kernel
def _polynomial(c: tuple[float, ...], x: float) -> float:
    return ((((c[0] * x + c[1]) * x + c[2]) * x + c[3]) * x + c[4]) * x + c[5]


@inlined
def central_quantile(p: float) -> float:
    """`normal_quantile` outside the two tails. It has no branch, so that loops take SIMD."""
    q = p - 0.5
    return q * _polynomial(_MID_TOP, q * q) / _polynomial(_MID_BOTTOM, q * q)


@kernel
def normal_quantile(p: float) -> float:
    """Right to a relative 1.2e-9."""
    tail = min(p, 1 - p)
    if tail > NORMAL_TAIL:
        return central_quantile(p)
    q = math.sqrt(-2 * math.log(tail))
    below = _polynomial(_TAIL_TOP, q) / _polynomial(_TAIL_BOTTOM, q)
    return below if p < 0.5 else -below


@kernel
def normal_cdf(x: float) -> float:
    """Right to 1e-10, by cubic interpolation between knots; erfc takes several times as long."""
    if not -_CDF_REACH < x < _CDF_REACH - _CDF_STEP:
        return 1.0 if x > 0 else 0.0
    place = (x + _CDF_REACH) / _CDF_STEP
    knot = int(place)
    t, rise = place - knot, _CDF[knot + 1] - _CDF[knot]
    bend = (1 - t) * (_CDF_SLOPE[knot] - rise) - t * (_CDF_SLOPE[knot + 1] - rise)
    return float(_CDF[knot] + t * (rise + (1 - t) * bend))


@inlined
def branchless_normal_cdf(x: float) -> float:
    """Right to 1e-10 too. It looks nothing up, so that loops take SIMD."""
    size, root = min(abs(x), _CDF_REACH), 0.0
    for coefficient in _TAIL_ROOT:
        root = root * size + coefficient
    tail = 0.5 / (((root**2) ** 2) ** 2) ** 2
    return 1 - tail if x > 0 else tail


@cached_kernel
def _fill(key: int, rows: Ints, gaussian: bool, out: Floats) -> None:
    for i in range(len(rows)):
        for index in range(out.shape[1]):
            value = uniform(key, rows[i], index)
            out[i, index] = normal_quantile(value) if gaussian else value


class Stream:
    """A named source of noise. Asking twice for the same row gives the same numbers."""

    def __init__(self, seed: int, name: str) -> None:
        digest = hashlib.blake2b(f"{seed}/{name}".encode(), digest_size=8).digest()
        self.key = int.from_bytes(digest, "little", signed=True)

    def uniform(self, row: int | Ints, *shape: int) -> Floats:
        """Numbers in (0, 1), of shape `shape` for one row, or [rows, *shape] for several."""
        return self._draw(row, shape, gaussian=False)

    def normal(self, row: int | Ints, *shape: int) -> Floats:
        """Standard normal numbers, shaped as `uniform` shapes them."""
        return self._draw(row, shape, gaussian=True)

    def _draw(self, row: int | Ints, shape: tuple[int, ...], gaussian: bool) -> Floats:
        rows = read_only(np.asarray(row, dtype=np.int64).reshape(-1))
        out = np.empty((len(rows), math.prod(shape)))
        _fill(self.key, rows, gaussian, out)
        return out.reshape(np.shape(row) + shape)
