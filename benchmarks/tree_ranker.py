"""A ranker as a team would have one in production, for `benchmarks.scale`."""

import numpy as np
import polars as pl
from sklearn.tree import DecisionTreeRegressor


class TreeRanker:
    columns = ("budget", "price")

    def __init__(self) -> None:
        budget, price = (table := np.random.default_rng(0).random((20_000, 2))).T
        self._tree = DecisionTreeRegressor(max_depth=10, random_state=0)
        self._tree.fit(table, -np.abs(budget - price))

    def score(self, frame: pl.DataFrame) -> np.ndarray:
        return self._tree.predict(frame.select(self.columns).to_numpy())
