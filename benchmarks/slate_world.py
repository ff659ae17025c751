"""A simulated ranker's log, in which the true value of a policy is known."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from nbreplay.arrays import Floats, Ints
from nbreplay.kernels.plackett_luce import rates_of, slot_probabilities

KINDS = 10
PROPENSITIES = {"prefix_propensity": "prefix_propensity"}
_DRAWS_FOR_TRUTH = 2_000_000


@dataclass(frozen=True)
class SlateWorld:
    """Ten kinds of user, a logger that draws by Plackett-Luce, and a better ranker, `mine`.

    Attributes:
        clicks: "position" for a slot's examination times its item's relevance. "slot" gives each
            item its own best slot as well. Under "cascade" each item above takes attention away,
            and under "whole" each other item of the slate does.
        distance: how far the ranker's scores are from the logger's.
        greedy: whether the ranker shows its best items, and does not draw them by softmax.
        skew: the spread of the logger's scores. At 0 it is uniform.
        independent: whether each slot is drawn by itself, so that items may repeat.
    """

    clicks: str = "position"
    items: int = 20
    slots: int = 5
    distance: float = 0.5
    greedy: bool = False
    skew: float = 1.0
    independent: bool = False

    @cached_property
    def _tables(self) -> tuple[Floats, Floats, Floats, Floats]:
        rng = np.random.default_rng(21)
        merit = rng.normal(-1.5, 1, (KINDS, self.items))
        logger = self.skew * (0.3 * merit + 0.5 * rng.normal(size=merit.shape))
        mine = logger + self.distance * (merit + 0.5 * rng.normal(size=merit.shape))
        fit = rng.uniform(0.4, 1, (self.items, self.slots))
        return 1 / (1 + np.exp(-merit)), logger, mine, fit

    @property
    def examination(self) -> Floats:
        return 1 / np.sqrt(np.arange(1, self.slots + 1))

    @property
    def policy(self) -> str:
        return "column,name=mine,holds=scores" + ("" if self.greedy else ",temperature=1")

    def click_rates(self, kind: Ints, slate: Ints) -> Floats:
        relevance, fit = self._tables[0][kind[:, None], slate], self._tables[3]
        rates, left = self.examination * relevance, 1 - 0.7 * relevance
        if self.clicks == "slot":
            return np.asarray(rates * fit[slate, np.arange(self.slots)])
        if self.clicks == "cascade":
            return np.asarray(rates * left.cumprod(axis=1) / left)
        if self.clicks == "whole":
            return np.asarray(rates * left.prod(axis=1, keepdims=True) / left)
        return np.asarray(rates)

    def _draw(self, rng: np.random.Generator, scores: Floats, greedy: bool = False) -> Ints:
        if self.independent:
            noise = rng.gumbel(size=(self.slots, *scores.shape)) * (not greedy)
            return np.asarray((scores + noise).argmax(axis=2).T)
        noisy = scores + rng.gumbel(size=scores.shape) * (not greedy)
        return np.argsort(-noisy, axis=1)[:, : self.slots]

    @cached_property
    def truth(self) -> float:
        """The ranker's clicks per impression, as the mean of two million slates' click rates."""
        rng, kind = np.random.default_rng(0), np.arange(_DRAWS_FOR_TRUTH // 100) % KINDS
        slates = (self._draw(rng, self._tables[2][kind], self.greedy) for _ in range(100))
        return float(np.mean([self.click_rates(kind, each).sum(axis=1).mean() for each in slates]))

    def _marginals(self, scores: Floats) -> Floats:
        """[kinds, items, slots] the probability of each item in each slot."""
        count = np.full(KINDS * self.items, self.items)
        rates = rates_of(np.repeat(scores, self.items, axis=0), count, 1.0, self.slots)
        if self.independent:
            return np.repeat(rates[:: self.items, :, None], self.slots, axis=2)
        item = np.tile(np.arange(self.items), KINDS)
        found = slot_probabilities(rates, count, count * 0, item, self.slots)[1]
        return found.reshape(KINDS, self.items, self.slots)

    def _prefixes(self, scores: Floats, slate: Ints) -> Floats:
        odds = np.exp(scores)
        shown = np.take_along_axis(odds / odds.sum(axis=1, keepdims=True), slate, axis=1)
        left = 1 if self.independent else 1 - shown.cumsum(axis=1) + shown
        return np.asarray((shown / left).cumprod(axis=1).ravel())

    def ranker_probabilities(self, log: pl.DataFrame) -> tuple[Floats, Floats]:
        """The soft ranker's, of each logged item in its slot, and of each logged prefix."""
        kind, action = log["context"].to_numpy().argmax(axis=1), log["action"].to_numpy()
        own = self._marginals(self._tables[2])[kind, action, log["position"].to_numpy()]
        scores = self._tables[2][kind[:: self.slots]]
        return own, self._prefixes(scores, action.reshape(-1, self.slots))

    def log(self, impressions: int, seed: int, first: int = 0) -> pl.DataFrame:
        """A row for each slot. Beside the clicks it has a `revenue` and a `latency`.

        Args:
            first: the number of its first impression.
        """
        rng, (_, logger, mine, _) = np.random.default_rng(seed), self._tables
        kind = rng.integers(KINDS, size=impressions)
        slate = self._draw(rng, logger[kind])
        prefixes = self._prefixes(logger[kind], slate)
        click = (rng.random(slate.shape) < self.click_rates(kind, slate)).ravel()
        kind, action = np.repeat(kind, self.slots), slate.ravel()
        slot, by_slot = (
            np.tile(np.arange(self.slots), impressions),
            self._marginals(logger)[kind, action],
        )
        columns = {
            "impression": first + np.arange(len(slot)) // self.slots,
            "context": np.eye(KINDS, dtype=np.float32)[kind],
            "action": action,
            "reward": click.astype(np.int8),
            "propensity": by_slot[np.arange(len(slot)), slot],
            "prefix_propensity": prefixes,
            "scores": logger[kind],
            "mine": mine[kind],
            "revenue": click * (1 + action % 5) * rng.uniform(0.5, 1.5, len(slot)),
            "latency": 50 + action + rng.uniform(-10, 10, len(slot)),
        }
        in_slots = {"position": slot, "slot_propensities": by_slot}
        return pl.DataFrame(columns | ({} if self.independent else in_slots))
