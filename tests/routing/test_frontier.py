"""Quality against cost."""

import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import nbreplay
from nbreplay.data.schema.splits import Split
from nbreplay.data.source import ROW, numbered
from nbreplay.estimators.intervals import Estimate
from nbreplay.routing.baselines import cost_of_mixture, mixtures, worth_mixing
from nbreplay.routing.point import Point
from tests.environment import ROOT
from tests.helpers import (
    TABLE,
    WITH_TOKENS,
    cli,
    needs_embedding_model,
    one,
    random_table,
    refusal,
    text_of,
)

QUICK = {"learners": "greedy-linear", "prices": [1e-4, 1e-2], **WITH_TOKENS}


def single(name, cost, quality):
    return Point(name, "single", None, Estimate(quality), Estimate(cost), Estimate())


def test_only_the_upper_hull_is_worth_mixing():
    places = {"a": (1, 0.2), "under": (2, 0.3), "b": (3, 0.6), "c": (7, 0.8), "dear": (9, 0.7)}
    points = [single(name, *place) for name, place in places.items()]
    assert [each.policy for each in worth_mixing(points)] == ["a", "b", "c"]
    assert [(e.cost.value, e.quality.value) for e in mixtures(points)] == [(2, 0.4), (5, 0.7)]
    costs = [cost_of_mixture(points, quality) for quality in (0.1, 0.65, 0.9)]
    assert costs == [1, pytest.approx(4), None]


def test_it_finds_the_cheapest_router_that_loses_nothing_and_writes_it(tmp_path):
    table, file = random_table(4000), tmp_path / "router"
    found = nbreplay.frontier(table, output=file, **QUICK)
    assert (found.chosen.price, found.verdict, found.best.policy) == (1e-4, "holds", "always large")
    assert found.training_rows + found.choosing_rows + found.judging_rows == 4000
    held_out = Split(True, ROW, 0.3).apply(numbered(table, 0))
    tokens = held_out["tokens"].to_numpy()
    assert found.chosen.cost.value == pytest.approx(np.where(held_out["hard"], *tokens.T).mean())
    assert found.chosen.quality == found.best.quality
    assert found.mixture_cost == pytest.approx(tokens[:, 0].mean())
    assert text_of(found).startswith("Use learned router at price 0.0001: it is within 1%")
    router = nbreplay.load_policy(file)
    assert [router.act({"hard": each}).action for each in (False, True)] == ["small", "large"]
    again = one(table, (), load_policy=file, holdout=0.3, price=0, **WITH_TOKENS)
    assert again.headline == found.chosen.quality
    by_kind = {each.kind: each for each in reversed(found.points)}
    assert by_kind["hindsight"].quality.value == by_kind["router"].quality.value
    assert by_kind["hindsight"].cost.value < by_kind["router"].cost.value
    assert json.dumps(found.to_dict(), allow_nan=False)


def test_the_judging_rows_have_no_part_in_the_choice():
    table = numbered(random_table(4000), 0)
    is_held_out = table[ROW].is_in(Split(True, ROW, 0.3).apply(table)[ROW].implode()).to_numpy()
    spoiled = table["rewards"].to_numpy() * np.where(is_held_out[:, None], [1, 0], 1)
    usual = nbreplay.frontier(table.drop(ROW), **QUICK)
    found = nbreplay.frontier(table.drop(ROW).with_columns(rewards=spoiled), **QUICK)
    assert found.points == usual.points
    assert (found.chosen.price, found.verdict) == (1e-4, "broken")
    assert text_of(found).startswith("Keep always large.")


def test_a_wide_margin_takes_the_cheap_model_and_none_keeps_the_best(tmp_path):
    file = tmp_path / "router"
    wide = nbreplay.frontier(random_table(), within=0.5, **QUICK)
    assert wide.chosen.cost.value < 110
    none = nbreplay.frontier(random_table(), output=file, **QUICK | {"prices": [1.0]})
    assert text_of(none).startswith("Nothing cheaper is shown")
    assert (none.file, file.exists()) == (None, False)


def test_learners_and_fixed_policies_have_their_own_points():
    table = random_table(3000).with_columns(
        mine=pl.when("hard").then(pl.lit("large")).otherwise(pl.lit("small")), total_cost=0
    )
    found = nbreplay.frontier(table, ["linucb", "column,name=mine"], **QUICK | {"learners": None})
    routers = {each.label: each for each in found.points if each.kind == "router"}
    assert list(routers) == ["column,name=mine", "linucb at price 0.0001", "linucb at price 0.01"]
    assert routers["linucb at price 0.0001"].cost == routers["column,name=mine"].cost


def test_a_bandit_log_has_a_frontier_without_hindsight(tmp_path):
    nbreplay.draw(random_table(20_000), log := tmp_path / "log.parquet", **WITH_TOKENS)
    found = nbreplay.frontier(log, learners="greedy-linear", within=0.1)
    assert {each.kind for each in found.points} == {"router", "single", "mixture"}
    assert (found.verdict, found.evaluation.results[0].estimator) == ("holds", "dr")
    assert found.chosen.cost.low < 460 < found.chosen.cost.high


def test_the_command_writes_a_page_on_which_ids_stay_text(tmp_path):
    table = random_table().with_columns(candidates=["<script>", "a,b"])
    nbreplay.import_table(table, log := tmp_path / "table.parquet", **TABLE)
    words = ["frontier", log, "--action-cost", "<script>=1", "--learner", "tree", "--price", "0.1"]
    done = cli(*words, "--html", tmp_path / "page.html", "--plot", tmp_path / "chart.svg")
    page = (tmp_path / "page.html").read_text()
    assert "always <script>" in done.stdout
    assert "<script>" not in page + (tmp_path / "chart.svg").read_text()
    assert "cost per row" in page
    assert cli(*words, "--format", "csv").stdout.startswith("rows,policy,kind,price,quality,")
    assert "needs costs" in refusal("frontier", log)
    assert "--within must be" in refusal(*words, "--within", 5)
    assert "none of them negative" in refusal(*words, "--price", "-1")
    assert str(log) in refusal(*words, "-o", log)


@pytest.mark.slow
def test_the_example_goes_from_a_csv_file_to_a_served_router(tmp_path):
    needs_embedding_model()
    answers, example = tmp_path / "answers.csv", ROOT / "examples/router"
    subprocess.run([sys.executable, example / "answers.py", answers], check=True)
    command = [sys.executable, example / "route.py", answers, tmp_path / "out"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert printed.startswith("Use learned router")
    easy, hard = (line.partition(":")[0] for line in printed.splitlines()[-2:])
    assert (easy in ("small", "medium"), hard) == (True, "large")
