"""A set of ratings as a bandit: one item that the user liked, among some that they did not."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from scipy.sparse.linalg import svds
from scipy.spatial import KDTree

from nbreplay.arrays import Floats, Ints
from nbreplay.data.clusters import k_means
from nbreplay.data.ids import Vocabulary
from nbreplay.data.simulators.rating_sets import RatingSet
from nbreplay.data.simulators.worlds import SimulatedRows, as_lists, unit
from nbreplay.errors import require

_FACTORS, _TAG_COMPONENTS, _GROUPS, _NEAREST = 15, 25, 10, 5


class RatedItems:
    """A world made from real ratings.

    The likes are split in two. One half makes features, groups of users and their graph, and
    is never offered to those users. Only the other half is ever rewarded.

    Args:
        groups: how many k-means groups stand in for the users; 0 for the real ones.
    """

    def __init__(self, ratings: RatingSet, groups: int, seed: int) -> None:
        self._rng = rng = np.random.default_rng([seed, 1])
        likes = (
            ratings.likes.join(ratings.tags, on="item", how="semi").unique().sort("user", "item")
        )
        self.ids, self._users = likes["item"].unique().sort(), likes["user"].unique().sort()
        require(
            min(len(self.ids), len(self._users)) > max(_TAG_COMPONENTS, groups),
            "the set is too small. It needs over 25 items and users, and more users than groups.",
        )
        items, users = Vocabulary(self.ids), Vocabulary(self._users)
        pairs = np.column_stack([users.index(likes["user"]), items.index(likes["item"])])
        self._liked = pairs[:, 0] * len(items) + pairs[:, 1]
        known = rng.random(len(pairs)) < 0.5
        self.known, self._rewarded = pairs[known], pairs[~known]
        tastes, features = _factors(
            _counts(self.known[:, 0], self.known[:, 1], len(users), len(items)), _FACTORS, rng
        )
        if ratings.described_by_tags:
            features = _tag_components(ratings.tags, items, rng)
        self.items = pl.DataFrame({"action": self.ids, "vector": as_lists(features)})
        self.items = self.items.with_columns(group=_main_tags(ratings.tags, self.ids))
        tastes = unit(tastes + 1e-12)
        edges = (
            _nearest_users(tastes) if ratings.friends is None else _friends(ratings.friends, users)
        )
        if groups:
            self._users = pl.Series(k_means(tastes, groups))
        self.graph = _graph(self._users, edges)

    def situations(self, sizes: list[int], count: int) -> Iterator[SimulatedRows]:
        rng, items = self._rng, len(self.ids)
        most = np.bincount(self._liked // items).max()
        require(count <= (items - most) // 4, "--actions is too large for so few items.")
        for size in sizes:
            user, liked = self._rewarded[rng.integers(len(self._rewarded), size=size)].T
            drawn, again = np.zeros((size, count), np.int64), np.ones((size, count), np.bool_)
            while again.any():
                drawn[again] = rng.integers(items, size=again.sum())
                drawn.sort(axis=1)
                again = np.isin(user[:, None] * items + drawn, self._liked)
                again[:, 1:] |= drawn[:, 1:] == drawn[:, :-1]
            drawn = rng.permuted(drawn, axis=1)
            drawn[np.arange(size), rng.integers(count, size=size)] = liked
            offers = self.ids.gather(drawn.ravel()).reshape((size, count)).arr.to_list()
            frame = pl.DataFrame({"user": self._users.gather(user), "candidates": offers})
            means = (drawn == liked[:, None]).astype(np.float64)
            yield SimulatedRows(frame, means, rng.standard_normal(means.shape), drawn)


def _counts(rows: Ints, columns: Ints, height: int, width: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(height, width))


def _factors(
    matrix: sparse.csr_array, rank: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    found: Any = svds(matrix, min(rank, min(matrix.shape) - 1), rng=rng)
    left, values, right = found
    return np.asarray(left * values), np.asarray(right.T * values)


def _tag_components(tags: pl.DataFrame, items: Vocabulary, rng: np.random.Generator) -> Floats:
    """The leading components of each item's TF-IDF vector, scaled to length 1."""
    item, tag = items.index(tags["item"]), tags["tag"].rank("dense").to_numpy().astype(np.int64) - 1
    counts = _counts(item[item >= 0], tag[item >= 0], len(items), int(tag.max()) + 1)
    weighted = counts * np.log((1 + len(items)) / np.maximum((counts > 0).sum(axis=0), 1))
    weighted = weighted / np.sqrt((weighted * weighted).sum(axis=1))[:, None]
    return _factors(sparse.csr_array(weighted), _TAG_COMPONENTS, rng)[0]


def _main_tags(tags: pl.DataFrame, ids: pl.Series) -> pl.Series:
    """Each item's most given tag among the ten commonest, the rarer one in a tie."""
    common = tags.group_by("tag").len("all").sort("all", "tag", descending=True).head(_GROUPS)
    given = tags.join(common, on="tag").group_by("item", "tag", "all").len()
    main = given.sort("len", "all", "tag", descending=[True, False, False]).unique(
        "item", keep="first"
    )
    return ids.replace_strict(main["item"], main["tag"].cast(pl.String), default="other")


def _nearest_users(tastes: Floats) -> Ints:
    nearest = np.asarray(KDTree(tastes).query(tastes, _NEAREST + 1)[1])
    return np.column_stack([np.repeat(np.arange(len(tastes)), _NEAREST + 1), nearest.ravel()])


def _friends(friends: pl.DataFrame, users: Vocabulary) -> Ints:
    edges = np.column_stack([users.index(friends["one"]), users.index(friends["other"])])
    return np.asarray(edges[(edges >= 0).all(axis=1)])


def _graph(users: pl.Series, edges: Ints) -> pl.DataFrame:
    """Between groups of users, an edge weighs as many edges as it stands for, up to 1."""
    pairs = pl.DataFrame({"one": users.gather(edges[:, 0]), "other": users.gather(edges[:, 1])})
    counted = pairs.filter(pl.col("one") != pl.col("other")).group_by("one", "other").len("weight")
    return counted.with_columns(pl.col("weight") / pl.col("weight").max()).sort("one", "other")
