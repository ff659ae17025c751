"""The neural tangent kernel of some contexts, and their effective dimension."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.data.log import Log
from nbreplay.data.schema.roles import LogOptions
from nbreplay.errors import require
from nbreplay.storage.arguments import plain_arguments

_MOST_ROWS = 10_000


@dataclass(frozen=True)
class Kernel:
    """A neural tangent kernel.

    `matrix` is H, [n, n]. The regret bounds of NeuralUCB and NeuralTS grow with
    `effective_dimension`, which is log det(I + H/λ) / log(1 + n/λ).
    """

    matrix: Floats
    effective_dimension: float


@plain_arguments
def neural_tangent_kernel(
    contexts: Any, *, rows: int = 500, layers: int = 1, ridge: float = 1.0, **options: Any
) -> Kernel:
    """Compute the kernel of an infinitely wide ReLU network, as Zhou, Li and Gu (2020) define it.

    Args:
        contexts: an [n, d] array, whose rows are scaled to length 1; or a log, whose standardised
            contexts are joined with their logged arms' features and a constant.
        rows: how many of a log's rows to take, evenly spaced.
        layers: hidden layers.
        options: `map`, `features`, `items` and the like, as for `nbreplay.evaluate`.

    Examples:
        >>> log = nbreplay.simulate("linear", "log.parquet", rows=2000, actions=3, dim=4).path
        >>> nbreplay.neural_tangent_kernel(log, rows=50).matrix.shape
        (50, 50)
    """
    require(layers >= 1 and ridge > 0, "layers must be at least 1, and ridge positive.")
    if not isinstance(contexts, np.ndarray):
        require(rows >= 1, "rows must be at least 1.")
        log = Log(contexts, LogOptions(**options), need_propensities=False)
        log.require_features("the kernel")
        contexts = sample_vectors(log, rows)
    require(
        contexts.ndim == 2 and 1 <= len(contexts) <= _MOST_ROWS,
        f"give 1 to {_MOST_ROWS:,} contexts, as an array of shape [n, d].",
    )
    lengths = np.linalg.norm(contexts, axis=1, keepdims=True)
    require(bool((np.isfinite(lengths) & (lengths > 0)).all()), "a context is 0, or not finite.")
    units = (contexts / lengths).astype(np.float64)
    sigma = tangent = units @ units.T
    for _ in range(layers):
        angle = np.arccos(sigma.clip(-1, 1))
        sigma = (np.sin(angle) + (np.pi - angle) * np.cos(angle)) / np.pi
        tangent = tangent * (np.pi - angle) / np.pi + sigma
    matrix, n = (tangent + sigma) / 2, len(units)
    volume = np.linalg.slogdet(np.eye(n) + matrix / ridge)[1]
    return Kernel(matrix, float(volume / np.log1p(n / ridge)))


def sample_vectors(log: Log, rows: int) -> Floats:
    for_context, for_arms = log.scalings
    chunks = [
        np.column_stack(
            [for_context(batch.context), for_arms(batch.logged_arm_features), np.ones(len(batch))]
        )
        for batch in log.sample()
    ]
    vectors = np.concatenate(chunks)
    return np.asarray(
        vectors[np.linspace(0, len(vectors) - 1, min(rows, len(vectors))).astype(int)]
    )
