"""The cluster of each row: from the log's column, or else by k-means on the users' features."""

import warnings
from typing import Protocol

import numpy as np
import polars as pl

from nbreplay.arrays import Floats, Ints
from nbreplay.data.batch import Batch
from nbreplay.data.ids import as_labels
from nbreplay.data.log import Log
from nbreplay.errors import require

DEFAULT_CLUSTERS = 8
MAX_CLUSTERS = 1000
_DIMENSIONS = 32
_FITTED_POINTS = 20_000
_RESTARTS = 4
_TELLING = 0.5
"""A feature describes a cluster whose mean lies this many deviations from everyone's."""


class Clusters(Protocol):
    """A way to give each row a cluster.

    Attributes:
        reads: the raw columns that it needs in each batch.
        origin: where the clusters come from, in words.
        traits: what sets each cluster apart, where its name does not say.
    """

    reads: tuple[str, ...]
    origin: str
    traits: dict[str, str]

    def __call__(self, batch: Batch) -> pl.Series:
        """Each row's cluster, as text."""


def find_clusters(log: Log, count: int | None) -> Clusters:
    """A `count` asks for k-means even where the log has a column of clusters."""
    if count is not None:
        require(1 <= count <= MAX_CLUSTERS, f"--clusters must be from 1 to {MAX_CLUSTERS:,}.")
        require(log.scalings[0].power > 0, "--clusters needs features. Name some with --features.")
    elif column := log.layout.get("cluster"):
        return _Column(column)
    return _KMeans(log, count or DEFAULT_CLUSTERS) if log.scalings[0].power > 0 else _Everyone()


class _Column:
    def __init__(self, column: str) -> None:
        self.reads: tuple[str, ...] = (column,)
        self.origin = f"the log's column {column!r}"
        self.traits: dict[str, str] = {}

    def __call__(self, batch: Batch) -> pl.Series:
        return as_labels(batch.frame[self.reads[0]])


class _Everyone:
    def __init__(self) -> None:
        self.reads: tuple[str, ...] = ()
        self.origin = "nowhere, since the log has neither a cluster column nor features"
        self.traits: dict[str, str] = {}

    def __call__(self, batch: Batch) -> pl.Series:
        return pl.repeat("all", len(batch), eager=True)


class _KMeans:
    """Clusters by k-means on each user's mean standardised context, or on each row's own.

    No reward is looked at, so grouping by these clusters biases no estimate. They are named
    k1, k2 and so on, from the largest down.
    """

    def __init__(self, log: Log, count: int) -> None:
        self.reads: tuple[str, ...] = ()
        self.origin = f"k-means on the {'users' if log.users else 'rows'}' features"
        self._scaling, batches = log.scalings[0], list(log.sample(logged_only=True))
        sample = self._scaling(np.concatenate([batch.context for batch in batches]))
        self._axes = _main_axes(sample)
        users = self._user_means(log) if log.users else None
        self._centres = _centres(sample @ self._axes if users is None else users, count)
        self._of_user = None if users is None else _nearest(users, self._centres)
        digits, numbers = len(str(len(self._centres))), range(1, len(self._centres) + 1)
        self._names = pl.Series([f"k{number:0{digits}}" for number in numbers])
        found = np.concatenate([self._find(batch) for batch in batches])
        self.traits = {
            self._names[int(number)]: _traits(sample, found == number, log.context_labels)
            for number in np.unique(found)
        }

    def __call__(self, batch: Batch) -> pl.Series:
        return self._names.gather(self._find(batch))

    def _points(self, batch: Batch) -> Floats:
        return self._scaling(batch.context) @ self._axes

    def _find(self, batch: Batch) -> Ints:
        if self._of_user is None:
            return _nearest(self._points(batch), self._centres)
        return self._of_user[batch.user]

    def _user_means(self, log: Log) -> Floats:
        assert log.users is not None
        sums, rows = np.zeros((self._axes.shape[1], len(log.users))), np.zeros(len(log.users))
        for batch in log.batches(features=True, logged_only=True):
            np.add.at(rows, batch.user, 1.0)
            for total, values in zip(sums, self._points(batch).T, strict=True):
                np.add.at(total, batch.user, values)
        sums /= rows
        return sums.T


def _main_axes(sample: Floats) -> Floats:
    """Wide contexts are cut to their principal components, which bounds the memory per user."""
    if sample.shape[1] <= _DIMENSIONS:
        return np.eye(sample.shape[1])
    some = sample[:: -(-len(sample) // 2000)]
    return np.linalg.svd(some - some.mean(axis=0), full_matrices=False)[2][:_DIMENSIONS].T


def k_means(points: Floats, count: int) -> Ints:
    """Each point's cluster, from the largest down."""
    return _nearest(points, _centres(points, count))


def _nearest(points: Floats, centres: Floats) -> Ints:
    from scipy.cluster.vq import vq

    chunks = np.array_split(points, -(-len(points) // _FITTED_POINTS))
    return np.concatenate([vq(chunk, centres)[0] for chunk in chunks]).astype(np.int64)


def _centres(points: Floats, count: int) -> Floats:
    from scipy.cluster.vq import kmeans2

    rng = np.random.default_rng(0)
    points = points[rng.permutation(len(points))[:_FITTED_POINTS]]
    count = min(count, len(np.unique(points.round(6), axis=0)))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One of the clusters is empty")
        fits = [kmeans2(points, count, 20, minit="++", rng=rng) for _ in range(_RESTARTS)]
    centres, found = min(fits, key=lambda fit: np.square(points - fit[0][fit[1]]).sum())
    sizes = np.bincount(found, minlength=count)
    return np.asarray(centres[np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]])


def _traits(sample: Floats, members: np.ndarray, labels: list[tuple[str, str]]) -> str:
    spread = sample.std(axis=0)
    lean = (sample[members].mean(axis=0) - sample.mean(axis=0)) / np.where(spread > 0, spread, 1)
    telling = [at for at in np.argsort(-np.abs(lean))[:2] if abs(lean[at]) > _TELLING]
    return ", ".join(labels[at][int(lean[at] > 0)] for at in telling)
