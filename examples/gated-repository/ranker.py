"""The policy under test: which shelf does a viewer's home page open with?"""

import polars as pl


class Ranker:
    """`alpha` is how much it favours films, which a partner pays for."""

    columns = ("age", "hour")

    def __init__(self, alpha: float = 0.5) -> None:
        self.alpha = alpha

    def score(self, frame: pl.DataFrame) -> pl.Series:
        age, shelf = pl.col("age"), pl.col("candidate")
        liked = (
            pl.when(age > 55)
            .then(shelf == "cooking")
            .when(pl.col("hour") < 12)
            .then(shelf == "news")
            .when(age < 29)
            .then(shelf == "music")
            .otherwise(shelf == "cartoons")
        )
        return frame.select(liked + self.alpha * (shelf == "films")).to_series()
