"""The best small tree on binned features, by the rows' DR scores.

Zhou, Athey and Wager (2023), Offline Multi-Action Policy Learning, arXiv:1810.04778.

Departures: a feature is cut only between 16 quantile bins, and a leaf needs 200 rows. The search
is exact to depth 2, among the 32 features that gain most alone. Deeper levels are grown greedily.
"""

from collections.abc import Iterator

import numpy as np

from nbreplay.arrays import Array, Floats, Ints
from nbreplay.kernels.algebra import add_scaled
from nbreplay.kernels.jit import cached_kernel
from nbreplay.learning.examples import Examples, Target
from nbreplay.learning.store import RowStore
from nbreplay.learning.tree_features import BINS, TreeFeatures
from nbreplay.policies.learned.policies import leaves
from nbreplay.policies.protocol import State

MOST_ACTIONS, MOST_DEPTH, LEAF_ROWS = 500, 5, 200
_PAIRED_FEATURES, _MOST_VALUES = 32, 1 << 23
_LEAST_GAIN = 1e-6
"""For each row. A smaller one is rounding."""


class TreeGrower:
    """The search for one tree. Its tables have a sum for each action, and then a count of rows."""

    def __init__(
        self, store: RowStore, target: Target, features: TreeFeatures, with_validation: bool
    ) -> None:
        self._store, self._target, self._features = store, target, features
        self._with_validation, self._actions = with_validation, len(store.items)

    def grow(self, depth: int) -> tuple[State, Floats]:
        """A `LearnedTree`'s state, and the number of rows that end at each node."""
        nodes = 2 ** (depth + 1) - 1
        self._feature, self._threshold = np.full(nodes, -1), np.zeros(nodes)
        if len(self._features.columns):
            self._grow_top(depth)
            for level in range(2, depth):
                self._grow_level(level)
        sums, offers = np.zeros((2, nodes, self._actions + 1))
        for examples, gains in self._pass():
            node = leaves(self._feature, self._threshold, examples.inputs.context)
            np.add.at(sums, node, gains)
            np.add.at(offers, (node[:, None], examples.inputs.candidates), 1)
        # An action that is seldom on offer counts as an average one, until its rows say otherwise.
        values = np.where(self._store.played, sums[:, :-1] / (offers[:, :-1] + LEAF_ROWS), -np.inf)
        values *= self._target.high - self._target.low
        return {"feature": self._feature, "threshold": self._threshold, "values": values}, sums[
            :, -1
        ]

    def _pass(self) -> Iterator[tuple[Examples, Floats]]:
        """The rows, with what each action gains over the mean of those that are on offer."""
        for records in self._store.chunks(self._with_validation):
            rows = Examples(records, self._store.items, self._target)
            scores = rows.dr_scores().astype(np.float64)
            usual = scores.sum(axis=1, keepdims=True) / rows.offered.sum(axis=1, keepdims=True)
            gains = np.zeros((len(rows), self._actions + 1))
            gains[np.arange(len(rows))[:, None], rows.inputs.candidates] = scores - usual
            gains *= rows.weight[:, None]
            gains[:, -1] = 1
            yield rows, gains

    def _by_node(self, first: int, count: int) -> Floats:
        """[count, features, bins, actions + 1] for the leaves from `first` on."""
        table = np.zeros((count, len(self._features.columns), BINS, self._actions + 1))
        for rows, gains in self._pass():
            node = leaves(self._feature, self._threshold, rows.inputs.context) - first
            _add_singles(self._features.bins(rows.inputs.context), node, gains, table)
        return table

    def _grow_level(self, level: int) -> None:
        first = 2**level - 1
        for node, table in enumerate(self._by_node(first, 2**level), first):
            self._split_best(node, table, np.arange(len(table)))

    def _split_best(self, node: int, table: Floats, features: Ints) -> None:
        totals, whole = _split_totals(table)
        feature, cut = np.unravel_index(totals.argmax(), totals.shape)
        if totals[feature, cut] > whole + _LEAST_GAIN * table[0, :, -1].sum():
            self._split(node, features[feature], int(cut))

    def _split(self, node: int, feature: int, cut: int) -> None:
        self._feature[node] = self._features.columns[feature]
        self._threshold[node] = self._features.cuts[feature][cut]

    def _grow_top(self, depth: int) -> None:
        (singles,) = self._by_node(0, 1)
        self._split_best(0, singles, np.arange(len(singles)))
        if depth == 1:
            return
        totals, whole = _split_totals(singles)
        most = min(_PAIRED_FEATURES, int((_MOST_VALUES / singles[0].size / BINS) ** 0.5))
        kept = np.sort(np.argsort(-totals.max(axis=1), kind="stable")[:most])
        pairs = np.zeros((len(kept), len(kept), BINS, BINS, self._actions + 1))
        for rows, gains in self._pass():
            _add_pairs(self._features.bins(rows.inputs.context, kept), gains, pairs)
        # Two levels must gain over one, or else they would only add rules.
        best, least = max(whole, totals.max()), _LEAST_GAIN * singles[0, :, -1].sum()
        for root in range(len(kept)):
            # [root's bin, other feature, its bin], from the half of the pairs that is filled.
            parts = pairs[:root, root].transpose(2, 0, 1, 3), pairs[root, root:].swapaxes(0, 1)
            below = np.concatenate(parts, axis=1).cumsum(axis=0)
            for cut in np.flatnonzero(np.isfinite(totals[kept[root]])):
                sides = below[cut], below[-1] - below[cut]
                total = sum(max(split.max(), leaf) for split, leaf in map(_split_totals, sides))
                if total > best + least:
                    best, self._feature[:] = total, -1
                    self._split(0, kept[root], int(cut))
                    for node, side in enumerate(sides, 1):
                        self._split_best(node, side, kept)


def _split_totals(table: Floats) -> tuple[Floats, float]:
    """[features, cuts] what the best two leaves earn, or −∞ if one is too small; and one leaf."""
    below = table.cumsum(axis=1)
    whole, below = below[0, -1], below[:, :-1]
    above = whole - below
    totals = below[..., :-1].max(axis=2) + above[..., :-1].max(axis=2)
    is_allowed = np.minimum(below[..., -1], above[..., -1]) >= LEAF_ROWS
    return np.where(is_allowed, totals, -np.inf), float(whole[:-1].max())


@cached_kernel
def _add_singles(bins: Array, node: Ints, gains: Floats, table: Floats) -> None:
    for i in range(len(bins)):
        for j in range(bins.shape[1] if node[i] >= 0 else 0):
            add_scaled(table[node[i], j, bins[i, j]], 1.0, gains[i], gains.shape[1])


@cached_kernel
def _add_pairs(bins: Array, gains: Floats, pairs: Floats) -> None:
    """A pair's table fits the processor's cache, so it takes all rows before the next one does."""
    for j in range(bins.shape[1]):
        for k in range(j, bins.shape[1]):
            for i in range(len(bins)):
                add_scaled(pairs[j, k, bins[i, j], bins[i, k]], 1.0, gains[i], gains.shape[1])
