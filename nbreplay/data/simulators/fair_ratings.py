"""Ratings as a bandit in which neither popularity nor a user's own ratings give the answer away."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from nbreplay.arrays import Floats, Ints
from nbreplay.data.clusters import k_means
from nbreplay.data.ids import Vocabulary
from nbreplay.data.simulators.donor_features import FACTORS, describe_items
from nbreplay.data.simulators.rating_table import RatingTable
from nbreplay.data.simulators.worlds import SimulatedRows, Unplayed, as_lists
from nbreplay.errors import require

_FEWEST_DONORS = 5
_TILT = 0.5
"""An unliked item is drawn by its popularity to this power."""


@dataclass(frozen=True)
class Service:
    """How many users are served at most, how often each, and how many items are on offer."""

    users: int
    visits: int
    offers: int


class FairRatings:
    """A world made from real ratings. Half of the users are donors, who only describe the items.

    Each pass serves each of the others once. With ratings, the items on offer are among those that
    the user rated. With likes, one is a like, never the same twice, and the others are not.

    Attributes:
        ids, users: the items that enough donors know, and the users who are served.
        donors: the users whose ratings made the features.
    """

    def __init__(self, table: RatingTable, service: Service, seed: int) -> None:
        self._rng, self._service = np.random.default_rng([seed, 1]), service
        self.is_likes = table.is_likes
        users, items = (table.pairs[name].unique().sort() for name in ("user", "item"))
        ratings = _matrix(table, users, items)
        donors, others = np.array_split(self._rng.permutation(len(users)), 2)
        known = np.bincount(ratings[donors].indices, minlength=len(items))
        kept = np.flatnonzero(known >= _FEWEST_DONORS)
        fewest = max(FACTORS + 1, service.offers)
        require(
            min(len(kept), len(donors)) >= fewest,
            f"{table.name} is too small. It needs {fewest} items that each have {_FEWEST_DONORS} "
            f"of {fewest} or more donors, who are half of the users. It has {len(kept):,} such "
            f"items and {len(donors):,} donors. Give more ratings.",
        )
        ratings = ratings[:, kept]
        require(
            self.is_likes or np.ptp(ratings[donors].data) > 0,
            f"{table.name}: all ratings are equal. Say --map reward= if each row is a like.",
        )
        served = others[self._can_be_served(ratings[others], table.name)][: service.users]
        self.ids, self.users, self.donors = items[kept], users[served], users[donors]
        self._served = ratings[served]
        self._popularity, self._factors = describe_items(ratings[donors], self.is_likes)
        self.graph = _among(table.friends, self.users)
        self.notes = [
            f"{len(served):,} of the {len(users):,} users are served, with {len(kept):,} of the "
            f"{len(items):,} items. {len(donors):,} other users gave the items' features."
        ]

    def _can_be_served(self, ratings: sparse.csr_array, name: str) -> Ints:
        counts, service = np.diff(ratings.indptr), self._service
        needed = service.visits + (0 if self.is_likes else service.offers)
        has_unliked = ratings.shape[1] - counts >= service.offers - 1
        able = np.flatnonzero((counts >= needed) & (has_unliked | (not self.is_likes)))
        what = f"likes and {service.offers - 1} other items" if self.is_likes else "ratings"
        require(
            len(able) > 0,
            f"{name}: no user who could be served has {needed:,} {what}, among the items that "
            "donors know. Use fewer --visits or --actions.",
        )
        return able

    def items(self, groups: int | None) -> pl.DataFrame:
        """The item table. `groups` are found by k-means."""
        table = pl.DataFrame(
            {"action": self.ids, "popularity": self._popularity, "vector": as_lists(self._factors)}
        )
        if groups is None:
            return table
        require(1 <= groups <= len(self.ids), f"--item-groups must be from 1 to {len(self.ids):,}.")
        return table.with_columns(group=pl.Series(k_means(self._factors, groups)).cast(pl.String))

    def passes(self, rows: int, unplayed: Unplayed | None) -> Iterator[SimulatedRows]:
        """With `unplayed`, a round offers the first items of its pool that were not yet played.
        Without, it has the whole pool, from which each policy's own offers can be taken."""
        count = len(self.users)
        likes = self._likes() if self.is_likes else None
        for visit, start in enumerate(range(0, rows, count)):
            order = self._rng.permutation(count)[: rows - start]
            if likes is None:
                pools, means = self._rated(order)
            else:
                pools = likes[order, visit]
                means = np.eye(1, pools.shape[1]).repeat(len(order), axis=0)
            places = self._rng.permuted(np.indices(pools.shape)[1], axis=1)
            if unplayed:
                shuffled = np.take_along_axis(pools, places, axis=1)
                first = unplayed.first(order, shuffled, self._service.offers)
                places = np.take_along_axis(places, first, axis=1)
            pools = np.take_along_axis(pools, places, axis=1)
            means = np.take_along_axis(means, places, axis=1)
            offers = self.ids.gather(pools.ravel()).reshape(pools.shape).arr.to_list()
            frame = pl.DataFrame({"user": self.users.gather(order), "candidates": offers})
            yield SimulatedRows(frame, means, self._popularity[pools], pools)

    def _rated(self, users: Ints) -> tuple[Ints, Floats]:
        """[users, pool] items that each has rated, and those ratings."""
        served, size = self._served, self._service.offers + self._service.visits
        counts = np.diff(served.indptr)[users]
        drawn = np.array([self._rng.choice(count, size, replace=False) for count in counts])
        cells = served.indptr[users, None] + drawn
        return served.indices[cells].astype(np.int64), served.data[cells]

    def _likes(self) -> Ints:
        """[users, visits, offers] a like, and then items that the user does not like."""
        served, (visits, offers) = self._served, (self._service.visits, self._service.offers)
        odds = (np.bincount(served.indices, minlength=len(self.ids)) + 1e-3) ** _TILT
        found = np.zeros((len(self.users), visits, offers), np.int64)
        for user, liked in enumerate(np.split(served.indices, served.indptr[1:-1])):
            found[user, :, 0] = self._rng.choice(liked, visits, replace=False)
            others = np.delete(np.arange(len(odds)), liked)
            found[user, :, 1:] = others[_distinct(odds[others], visits, offers - 1, self._rng)]
        return found


def _matrix(table: RatingTable, users: pl.Series, items: pl.Series) -> sparse.csr_array:
    """[users, items]. A rating of 0 is a stored entry like any other."""
    pairs = table.pairs
    places = Vocabulary(users).index(pairs["user"]), Vocabulary(items).index(pairs["item"])
    values = np.ones(pairs.height) if table.is_likes else pairs["rating"].to_numpy()
    return sparse.csr_array((values, places), shape=(len(users), len(items)))


def _distinct(odds: Floats, rows: int, count: int, rng: np.random.Generator) -> Ints:
    """[rows, count] places drawn by their odds, without replacement within a row."""
    reach = np.cumsum(odds / odds.sum())[:-1]
    drawn, again = np.zeros((rows, count), np.int64), np.ones((rows, count), np.bool_)
    while again.any():
        drawn[again] = reach.searchsorted(rng.random(again.sum()))
        drawn.sort(axis=1)
        again[:, 0], again[:, 1:] = False, drawn[:, 1:] == drawn[:, :-1]
    return drawn


def _among(friends: pl.DataFrame | None, users: pl.Series) -> pl.DataFrame | None:
    if friends is None:
        return None
    served = Vocabulary(users)
    both = (served.index(friends["one"]) >= 0) & (served.index(friends["other"]) >= 0)
    return friends.filter(both).with_columns(weight=1.0)
