"""A model's output in a file of its own, and samples of a log."""

import numpy as np
import polars as pl
import pytest

import nbreplay
from tests.helpers import cli, one, random_log, refusal, warned

SCORES = np.random.default_rng(1).dirichlet(np.ones(3), 400)
LOG = random_log().with_columns(
    event_id=pl.int_range(400).cast(pl.String).str.zfill(4), best=SCORES.argmax(axis=1), odds=SCORES
)
LOG = LOG.with_columns(share=SCORES[np.arange(400), LOG["action"]])
LONG = LOG.select("event_id", action=pl.lit([0, 1, 2]), score=pl.col("odds").arr.to_list())
LONG = LONG.explode("action", "score")


@pytest.mark.parametrize(
    ("table", "column"),
    [
        (LOG.select("event_id", action="best"), "best"),
        (LOG.select(EVENT_ID="event_id", choice="best"), "best"),
        (LOG.select("event_id", scores="odds"), "best"),
        (LONG, "best"),
        (LOG.select("event_id", probabilities="odds"), "odds"),
        (LOG.select("event_id", probability="share"), "share"),
    ],
)
def test_each_form_gives_what_the_same_column_of_the_log_would(table, column, tmp_path):
    shuffled = table.sample(fraction=1, shuffle=True, seed=0)
    expected = one(LOG, f"column,name={column}").estimates
    assert one(LOG, [], decisions=shuffled).estimates == expected
    if not any(dtype.is_nested() for dtype in table.dtypes):
        shuffled.write_csv(file := tmp_path / "model.csv", separator=";")
        assert one(LOG, [], decisions=file).estimates == expected


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (LOG.select("event_id", action="best").tail(-3), "lacks (first at row 0"),
        (
            LOG.select("event_id", action="best")[[*range(400), 7]],
            "repeats an id (first at row 400",
        ),
        (LONG[[*range(1200), 5]], "with the same action"),
        (LONG.head(-3), "lacks (first at row 399"),
        (LONG.with_columns(pl.col("action") + 10), "scores none of the actions"),
        (LONG.drop("score"), "add a `score` or `rank`"),
        (LOG.select("event_id", actions=pl.lit([1, 1])), "with the same action"),
        (LOG.select("event_id", actions=pl.lit([1, 2]), scores=pl.lit([0.5])), "entry per action"),
        (LOG.select("event_id", top=pl.lit([1, 2])), "just one of these"),
        (pl.DataFrame({"user": [1], "action": [1]}), "--map user=COLUMN"),
        (LOG.select("event_id", "share"), "must have just one of these"),
        (LOG.select("event_id", action="best", probability="share"), "just one of these"),
        (
            LOG.select("event_id", probability=pl.col("share") + 1),
            "model.parquet: column 'probability' is outside",
        ),
        (LOG.select(id="event_id", action="best"), "event ids in a column 'event_id'"),
        (LOG.select(pl.col("event_id").cast(int), action="best"), "lacks"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(table, words, save):
    assert words in refusal("evaluate", save(LOG), "--decisions", save(table, "model.parquet"))


def test_the_log_must_have_one_row_an_id_and_may_have_fewer(save):
    file = save(LOG.select("event_id", action="best"), "model.parquet")
    assert "repeats an id" in refusal("evaluate", save(LOG[[0, 1, 2, 1]]), "--decisions", file)
    assert "--map event_id" in refusal("evaluate", save(LOG.drop("event_id")), "--decisions", file)
    result = nbreplay.evaluate(LOG.head(300), "uniform", decisions=file, against=file)
    assert result.comparisons[0].against == "model.parquet"
    assert warned(result.results[1], "100 events")


PEOPLE = random_log(600, actions=4, users=6).with_columns(event_id=pl.int_range(600))
FAVOURITES = pl.DataFrame({"user": range(6), "first": [0, 1, 2, 3, 0, 2]})
FAVOURITES = FAVOURITES.with_columns(second=(pl.col("first") + 1) % 4)


def best_two(form, table):
    """Each row's `first` and `second` action, as a service might write them."""
    key = table.select(pl.exclude("first", "second"))
    pair = table.select(pl.concat_list("first", "second")).to_series()
    if form == "list":
        return key.with_columns(actions=pair)
    if form == "two lists":
        return key.with_columns(action=pair.list.reverse(), score=pl.lit([-9.0, -2.0]))
    name, order = {"rank": ("rank", [1, 2]), "score": ("score", [-2.0, -9.0])}[form]
    rows = key.with_columns(pair.alias("item"), pl.lit(order).alias(name))
    return rows.explode("item", name).reverse()


@pytest.mark.parametrize("form", ["score", "rank", "list", "two lists"])
@pytest.mark.parametrize("key", ["user", "event_id"])
@pytest.mark.parametrize("slots", [1, 2])
def test_the_best_few_actions_fill_the_slots_in_order(form, key, slots):
    log = PEOPLE.join(FAVOURITES, on="user", maintain_order="left")
    log = log.with_columns(position=pl.col("event_id") % slots + 1)
    log = log.with_columns(due=pl.when(pl.col("position") == 1).then("first").otherwise("second"))
    table = FAVOURITES if key == "user" else log.select("event_id", "first", "second")
    found = one(log, [], decisions=best_two(form, table))
    assert found.estimates == one(log, "column,name=due").estimates
    assert warned(found, "1,200 of the 2,400 candidates on offer are unscored")
    assert not warned(found, "at random")


def test_a_users_action_is_played_on_each_of_their_rows(tmp_path):
    log = PEOPLE.join(FAVOURITES, on="user", maintain_order="left").drop("event_id")
    FAVOURITES.select(member="user", action="first").write_csv(file := tmp_path / "users.csv")
    found = one(log.rename({"user": "member"}), [], decisions=file, map={"user": "member"})
    assert found.estimates == one(log, "column,name=first").estimates


def test_a_slot_that_no_scored_action_is_left_for_is_drawn_and_counted(tmp_path):
    away = pl.col("user") == 0
    table = FAVOURITES.select("user", action=pl.when(away).then(77).otherwise("first"), score=1.0)
    log = PEOPLE.join(FAVOURITES, on="user", maintain_order="left")
    found = one(log, [], decisions=table, out=tmp_path / "run")
    weight = pl.when(away).then(1.0).otherwise(4.0 * (pl.col("action") == pl.col("first")))
    expected = log.select((weight * pl.col("reward")).mean()).item()
    assert found.estimates["ips"].value == pytest.approx(expected)
    assert warned(found, f"On {log.filter(away).height} of 600 rows")
    assert warned(found, "The log has no action 77")
    scores = nbreplay.query(tmp_path / "run", "SELECT DISTINCT estimate FROM scores")
    assert set(scores["estimate"]) == {1.0, None}
    for form in ("table", "json"):
        assert cli("explain", tmp_path / "run", "--row", 0, "--format", form).exit_code == 0


def test_actions_that_the_log_never_has_are_shown():
    found = one(PEOPLE, [], decisions=FAVOURITES.select("user", action=pl.lit("3 1")))
    assert warned(found, "none of the actions in the table, such as '3 1'")


def test_a_rank_beside_each_rows_only_action_orders_nothing():
    log = PEOPLE.with_columns(position=pl.col("event_id") % 2 + 1, mine=pl.col("user") % 4)
    table = log.select("event_id", action="mine", rank="position")
    assert one(log, [], decisions=table).estimates == one(log, "column,name=mine").estimates


@pytest.mark.parametrize(
    ("columns", "decision", "words"),
    [
        ({}, {"probability": 0.5}, "differs from row to row"),
        ({"candidates": [3, 2, 1, 0]}, {"scores": [1.0, 2.0, 3.0, 4.0]}, "follow the candidates"),
        ({"position": pl.col("event_id") % 2 + 1}, {"action": 1}, "cannot fill 2 slots"),
    ],
)
def test_a_users_decision_must_mean_the_same_on_each_row(columns, decision, words):
    with pytest.raises(nbreplay.InputError, match=words):
        one(PEOPLE.with_columns(**columns), [], decisions=FAVOURITES.select("user", **decision))


def test_a_sample_keeps_whole_users_in_order_and_smaller_ones_nest(save, tmp_path):
    log = random_log(20_000, users=2000).rename({"user": "who"}).with_row_index("line")
    small, large, options = tmp_path / "s", tmp_path / "l", {"map": {"user": "who"}}
    assert cli("sample", save(log), "-o", small, "--rows", 2000, "--map", "user=who").exit_code == 0
    nbreplay.sample(log.cast({"who": pl.String}), large, rows=8000, **options)
    few, many = pl.read_parquet(small), pl.read_parquet(large)
    assert (few.height, many.height) == pytest.approx((2000, 8000), rel=0.15)
    assert few.equals(log.filter(pl.col("who").is_in(few["who"].implode())))
    assert set(few["line"]) < set(many["line"])
    assert few["who"].unique().sort().head(3).to_list() == [5, 10, 17]
    assert nbreplay.evaluate(small, "uniform").log.users == few["who"].n_unique()


def test_a_sample_is_as_large_as_the_margin_asks(simulated, tmp_path):
    log, file = simulated("linear", rows=60_000, actions=3, dim=3), tmp_path / "s"
    rows = [nbreplay.sample(log, file, margin=margin).rows for margin in (0.2, 0.1)]
    assert 3 < rows[1] / rows[0] < 4.5
    assert nbreplay.sample(log, file, margin=0.1, changed=0.1).rows < rows[1] / 4
    whole = nbreplay.sample(log, file, margin=0.001)
    assert (whole.rows, "takes about" in whole.warnings[0]) == (60_000, True)
    assert "also an input" in refusal("sample", log, "-o", log)
