"""A classification set as a bandit: an action per class, and reward 1 for the right one."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from nbreplay.data.features.encoding import Encoder
from nbreplay.data.ids import Vocabulary, as_ids
from nbreplay.data.reading.shape import MAX_CANDIDATES
from nbreplay.data.schema.roles import ROLES, require_column
from nbreplay.data.side_tables.items import UNNAMED_INDEX, open_table, read_features
from nbreplay.data.simulators.worlds import SimulatedRows
from nbreplay.data.source import Source
from nbreplay.data.validation import RowValidator
from nbreplay.errors import InputError


def read_examples(
    source: Source, label: str, is_id: bool = True
) -> tuple[RowValidator, pl.DataFrame]:
    """A whole table, checked, and all of its columns but the label as features."""
    features = [name for name in source.schema if name not in (label, UNNAMED_INDEX)]
    checks = read_features(source, label, features, is_id)
    checks.stop()
    # A feature that is called "position" or "reward" must not be taken for that role.
    clashes = {name: f"feature_{name}" for name in features if name.strip().lower() in ROLES}
    return checks, checks.frame[features].rename(clashes)


class LabelledExamples:
    """A classification set, whole and in memory."""

    def __init__(self, table: Any, label: str, text: Sequence[str]) -> None:
        source = open_table(table, [label], text)
        label = require_column(source, label, "--label")
        checks, self.features = read_examples(source, label)
        features = self.features.columns
        self.classes = as_ids(checks.frame[label]).unique().sort()
        if not features or not 2 <= len(self.classes) <= MAX_CANDIDATES:
            raise InputError(
                f"{source.name}: there are {len(features)} features and {len(self.classes):,} "
                f"classes in {label!r}. Give a feature, and 2 to {MAX_CANDIDATES:,} classes."
            )
        self._labels = Vocabulary(self.classes).index(checks.frame[label])

    def __len__(self) -> int:
        return self.features.height

    def situations(self, sizes: list[int], seed: int) -> Iterator[SimulatedRows]:
        """Passes over the set, each in a new order. The appeal is a nearest-centroid score."""
        rng = np.random.default_rng([seed, 1])
        encoded = Encoder.fit(self.features, self.features.columns, constant=False)(self.features)
        centroids = np.zeros((len(self.classes), encoded.shape[1]))
        np.add.at(centroids, self._labels, encoded)
        centroids /= np.bincount(self._labels)[:, None]
        queue = np.zeros(0, dtype=np.int64)
        for size in sizes:
            passes = -(-max(size - len(queue), 0) // len(self))
            queue = np.concatenate([queue, *(rng.permutation(len(self)) for _ in range(passes))])
            drawn, queue = queue[:size], queue[size:]
            right = self._labels[drawn, None] == np.arange(len(self.classes))
            appeal = encoded[drawn] @ centroids.T - (centroids**2).sum(axis=1) / 2
            yield SimulatedRows(self.features[drawn], right.astype(np.float64), appeal)
