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
        (LONG.head(-1), "no score for the action 2 in the event '0399'"),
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
