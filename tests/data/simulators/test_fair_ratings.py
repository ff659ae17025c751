from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import nbreplay
from nbreplay.data.simulators.fair_ratings import FairRatings, Service
from nbreplay.data.simulators.rating_table import read_rating_table
from tests.helpers import cli, random_ratings, refusal, shared

SERVICE = Service(users=1000, visits=8, offers=4)
FAIR = {"fair": True, "visits": 8, "actions": 4}


def offers(path):
    rows = pl.read_parquet(path).with_row_index()
    return rows.explode("candidates", "expected_rewards", empty_as_null=False)


@pytest.mark.parametrize("like", [None, 4])
def test_the_features_owe_nothing_to_the_served_users(like):
    table = read_rating_table(random_ratings(), {}, like)
    world = FairRatings(table, SERVICE, seed=0)
    is_donor = pl.col("user").is_in(world.donors.implode())
    assert not world.users.is_in(world.donors.implode()).any()
    # Each served user's rows go to other items.
    other_items = pl.when(is_donor).then("item").otherwise((pl.col("item") + 7) % 60)
    moved = replace(table, pairs=table.pairs.with_columns(item=other_items))
    assert_frame_equal(FairRatings(moved, SERVICE, seed=0).items(3), world.items(3))
    if like:
        counts = (
            table.pairs.filter(is_donor)
            .group_by("item")
            .len()
            .sort("item")
            .filter(pl.col("len") >= 5)
        )
        np.testing.assert_allclose(world.items(None)["popularity"], np.log(counts["len"]))


def test_ratings_are_paid_as_given_and_nothing_played_is_offered_again(tmp_path):
    ratings = random_ratings()
    written = nbreplay.simulate("ratings", tmp_path / "log", source=ratings, **FAIR)
    rows = offers(written.path).join(
        ratings, left_on=["user", "candidates"], right_on=["user", "item"]
    )
    assert rows.height == 4 * written.rows == 4 * 8 * 50
    assert (rows["expected_rewards"] == rows["rating"]).all()
    played = rows.filter(pl.col("action") == pl.col("candidates"))
    assert (played["reward"] == played["rating"]).all()
    later = rows.join(played["user", "candidates", "index"], on=["user", "candidates"])
    assert (later["index"] <= later["index_right"]).all()


def test_one_like_is_offered_once_among_unliked_items_drawn_by_popularity(tmp_path):
    ratings = random_ratings(users=400)
    written = nbreplay.simulate("ratings", tmp_path / "log", source=ratings, like=4, **FAIR)
    rows, likes = offers(written.path), ratings.filter(pl.col("rating") >= 4)
    liked = rows.join(likes, left_on=["user", "candidates"], right_on=["user", "item"])
    assert liked["index"].sort().to_list() == list(range(written.rows))
    assert liked["expected_rewards"].sum() == rows["expected_rewards"].sum() == written.rows
    assert liked["user", "candidates"].is_unique().all()
    assert rows["index", "candidates"].is_unique().all()
    served = (
        likes.filter(pl.col("user").is_in(rows["user"].implode())).group_by("item").len("likes")
    )
    drawn = (
        rows.filter(expected_rewards=0).group_by(item="candidates").len().join(served, on="item")
    )
    rate = drawn["len"] / (rows["user"].n_unique() - drawn["likes"])
    assert np.polyfit(np.log(drawn["likes"]), np.log(rate), 1)[0] == pytest.approx(0.5, abs=0.15)


def test_a_table_is_read_as_users_save_it(tmp_path):
    ratings, file = random_ratings(), tmp_path / "mine.csv"
    clean = nbreplay.simulate("ratings", tmp_path / "clean", source=ratings, **FAIR)
    command = "simulate", "ratings", file, "--fair", "--visits", 8, "--actions", 4, "-o"
    usual = {"user": "User ID", "item": "movieId", "rating": "STARS"}
    twice = pl.concat([ratings, ratings.head(3)]).reverse().with_columns(time=0)
    twice.rename(usual).write_csv(file, separator=";")
    assert "3 rows repeat a user and an item" in cli(*command, tmp_path / "a").stdout
    ratings.rename({"item": "book", "rating": "points"}).write_csv(file)
    assert "--map action=COLUMN" in refusal(*command, tmp_path / "b")
    assert "--map reward=COLUMN" in refusal(*command, tmp_path / "b", "--map", "action=book")
    cli(*command, tmp_path / "b", "--map", "action=book,reward=points")
    for name in "ab":
        assert_frame_equal(pl.read_parquet(tmp_path / name), pl.read_parquet(clean.path))


def test_a_table_without_ratings_holds_likes(tmp_path):
    likes = random_ratings().filter(pl.col("rating") >= 4)
    bare = nbreplay.simulate("ratings", tmp_path / "a", source=likes.drop("rating"), **FAIR)
    told = nbreplay.simulate("ratings", tmp_path / "b", source=likes, map={"reward": ""}, **FAIR)
    assert "each row counts as a like" in bare.notes[0]
    assert_frame_equal(pl.read_parquet(bare.path), pl.read_parquet(told.path))


@pytest.mark.parametrize(
    ("change", "flags", "cause"),
    [
        ({"rating": pl.when(pl.int_range(pl.len()) != 5).then("rating")}, [], "'rating'"),
        ({"rating": pl.lit("good")}, [], "is not a number"),
        ({"rating": 1}, [], "--map reward="),
        ({"item": pl.col("item") % 5}, [], "too small"),
        ({}, ["--visits", 99], "fewer --visits"),
        ({}, ["--rows", 9999], "gives only 1,250 rounds"),
        ({}, ["--like", 9], "Lower --like"),
        ({}, ["--clusters", 2], "Drop --clusters"),
        ({}, ["--item-groups", 0], "--item-groups must"),
    ],
)
def test_bad_tables_and_options_are_refused(save, tmp_path, change, flags, cause):
    file, out = save(random_ratings().with_columns(**change)), tmp_path / "out"
    assert cause in refusal("simulate", "ratings", file, "--fair", *flags, "-o", out)
    assert not out.exists()


def test_the_fair_options_need_fair_ratings(save, tmp_path):
    file = save(random_ratings())
    assert "needs --fair" in refusal("simulate", "ratings", file, "-o", tmp_path / "out")
    assert "ratings --fair" in refusal("simulate", "linear", "--like", 3, "-o", tmp_path / "out")
    refusal("simulate", "ratings", file, "--fair", "-o", file)


@pytest.mark.parametrize(
    ("name", "like", "uniform"),
    [
        ("jester", None, 0.94),
        ("movielens", None, 3.68),
        ("movielens", 4, 0.1),
        ("lastfm", None, 0.1),
    ],
)
def test_the_public_sets_are_read(name, like, uniform, tmp_path):
    source = shared(f"data/{name}")
    log = nbreplay.simulate("ratings", tmp_path / "log", source=source, fair=True, like=like).path
    assert pl.read_parquet(log)["expected_rewards"].list.mean().mean() == pytest.approx(
        uniform, rel=0.2
    )


def test_opposite_tastes_cancel_out(simulated):
    rows = pl.read_parquet(simulated("clusters", rows=400, clusters=4, dim=3, opposite=True))
    tastes = []
    for own in rows.sort("cluster").partition_by("cluster"):
        x, means = (np.concatenate(own[c].to_list()) for c in ("arm_features", "expected_rewards"))
        tastes.append(np.linalg.lstsq(x, 2 * means - 1)[0])
    expected = 0.81 * np.kron(np.eye(2), [[1, -1], [-1, 1]])
    np.testing.assert_allclose(np.array(tastes) @ np.transpose(tastes), expected, atol=1e-5)
