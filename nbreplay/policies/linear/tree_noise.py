"""How much noise the binary-tree mechanism needs."""

import math


def gaussian_deviation(sensitivity: float, epsilon: float, delta: float) -> float:
    """The least σ for which the Gaussian mechanism is (ε, δ)-private.

    Balle and Wang (2018), arXiv:1805.06530: δ = Φ(u − v) − e^ε·Φ(−u − v), for u = Δ/2σ and
    v = εσ/Δ. It is solved for z = u − v, which stays small however large ε is.
    """
    from scipy.optimize import brentq
    from scipy.special import erfcx, ndtr

    def excess(z: float) -> float:
        both = math.sqrt(z * z + 2 * epsilon)
        return float(ndtr(z) - erfcx(both / math.sqrt(2)) * math.exp(-z * z / 2) / 2 - delta)

    z = float(brentq(excess, -40, 40, xtol=1e-14))
    both = math.sqrt(z * z + 2 * epsilon)
    return sensitivity / (z + both if z > 0 else 2 * epsilon / (both - z))


def tree_depth(horizon: int) -> int:
    """1 + ⌈log₂ T⌉: how many nodes a round enters."""
    return 1 + (horizon - 1).bit_length()


def noise_bounds(deviation: float, depth: int, width: int, releases: float) -> tuple[float, float]:
    """With probability 0.98, no release's noise passes these: in A's eigenvalues, and b's length.

    A release sums at most `depth` nodes' noise. In A that is a Gaussian orthogonal matrix, whose
    greatest eigenvalue averages at most σ√(2·depth·width), with tails of deviation σ√depth.
    """
    summed, tail = deviation * math.sqrt(depth), math.sqrt(2 * math.log(2 * releases / 0.01))
    return summed * (math.sqrt(2 * width) + tail), summed * (math.sqrt(width) + tail) / math.sqrt(2)
