import numpy as np
import polars as pl

from tests.helpers import Bench, random_log, refusal

ITEMS = pl.DataFrame({"action": range(3), "Popularity": [2, None, 7], "kind": list("abc")})


def test_it_ranks_by_the_shrunk_mean_reward():
    log = random_log(100)
    bench = Bench(log, "popular,by=rewards,strength=4", items=ITEMS)
    bench.teach(100)
    own = log.group_by("action").agg(pl.col("reward").sum(), pl.len()).sort("action")
    expected = (own["reward"] + 4 * log["reward"].mean()) / (own["len"] + 4)
    choice = bench.choose(0, 1)
    np.testing.assert_allclose(choice.estimate[0], expected)
    assert not choice.bonus.any()


def test_it_ranks_by_the_items_popularity_where_they_have_one(save):
    bench = Bench(random_log(), "popular", items=ITEMS)
    assert (bench.play().chosen == 2).all()
    assert bench.choose(0, 1).estimate.tolist() == [[2, 2, 7]]
    log, items = save(random_log()), save(ITEMS, "items.parquet")
    assert "'kind' of numbers" in refusal(
        "evaluate", log, "-p", "popular,by=kind", "--items", items
    )
    assert "Give --items" in refusal("evaluate", log, "-p", "popular,by=likes")
