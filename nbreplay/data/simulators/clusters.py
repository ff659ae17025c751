"""Planted clusters: users of one cluster share a taste, and mostly know each other."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from nbreplay.arrays import Floats
from nbreplay.data.simulators.worlds import SimulatedRows, unit

_FRIENDS, _STRAY_EDGES = 5, 0.1
_OPPOSITE_LENGTH = 0.9
# The mean reward from w·x, and from that scaled to variance 1.
_MEANS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "linear": lambda match, scaled: (1 + match) / 2,
    "nonlinear": lambda match, scaled: (1 + np.cos(np.pi * scaled / 2)) / 2,
    "square": lambda match, scaled: np.minimum(scaled**2 / 4, 1),
}


@dataclass(frozen=True)
class PlantedClusters:
    """A world of users in clusters.

    User u is in cluster u modulo their number. Its taste w is that cluster's unit vector,
    moved by `jitter`. Each candidate is a new unit vector x. With `opposite`, the clusters come in
    pairs whose tastes cancel out, the pairs are at right angles, and a taste's length is 0.9.
    """

    users: int
    clusters: int
    dim: int
    jitter: float
    seed: int
    opposite: bool = False

    def situations(
        self, sizes: list[int], actions: int, world: str, activity: str
    ) -> Iterator[SimulatedRows]:
        setup, rng = np.random.default_rng([self.seed, 0]), np.random.default_rng([self.seed, 1])
        cluster = np.arange(self.users) % self.clusters
        tastes = self._of_clusters(setup)[cluster]
        tastes = unit(tastes + self.jitter * unit(setup.standard_normal(tastes.shape)))
        tastes *= _OPPOSITE_LENGTH if self.opposite else 1.0
        odds = np.ones(self.users)
        if activity == "long-tailed":
            odds /= setup.permutation(self.users) + 10
        reach = np.cumsum(odds / odds.sum())[:-1]
        for size in sizes:
            user = reach.searchsorted(rng.random(size))
            arms = unit(rng.standard_normal((size, actions, self.dim), dtype=np.float32))
            match = np.einsum("nkd,nd->nk", arms, tastes[user])
            means = _MEANS[world](match, match * self.dim**0.5)
            features = pl.Series(arms).cast(pl.List(pl.List(pl.Float32)))
            frame = pl.DataFrame({"user": user, "cluster": cluster[user], "arm_features": features})
            yield SimulatedRows(frame, means, means)

    def _of_clusters(self, rng: np.random.Generator) -> Floats:
        if not self.opposite:
            return unit(rng.standard_normal((self.clusters, self.dim)))
        pairs = np.linalg.qr(rng.standard_normal((self.dim, -(-self.clusters // 2))))[0].T
        return np.stack([pairs, -pairs], axis=1).reshape(-1, self.dim)

    def graph(self) -> pl.DataFrame:
        """Each user names five friends. One in ten of those is anyone at all."""
        rng, one = np.random.default_rng([self.seed, 3]), np.repeat(np.arange(self.users), _FRIENDS)
        cluster = one % self.clusters
        members = (self.users - 1 - cluster) // self.clusters + 1
        other = cluster + self.clusters * rng.integers(members)
        stray = rng.random(len(one)) < _STRAY_EDGES
        other[stray] = rng.integers(self.users, size=stray.sum())
        return pl.DataFrame({"one": one, "other": other, "weight": 1.0}).filter(one != other)
