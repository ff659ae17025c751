"""A fixed ranker of your own, on a log with `budget` and an item table with `price`."""

import polars as pl


class Affordable:
    """Shows the item whose price is nearest to the user's budget."""

    columns = ("budget", "price")

    def score(self, frame: pl.DataFrame) -> pl.Series:
        return -(frame["budget"] - frame["price"]).abs()
