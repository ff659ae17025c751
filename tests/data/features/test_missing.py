import math

import numpy as np
import polars as pl
import pytest

import nbreplay
from tests.helpers import Bench, log_l, one, random_log, shared, values


def encoded(**columns):
    return Bench(log_l(**columns), "uniform", features=list(columns)).rows.context[:, :-1].tolist()


@pytest.mark.parametrize("gap", [None, math.nan])
def test_a_missing_number_is_the_mean_and_gets_an_indicator(gap):
    assert encoded(age=[10.0, gap, 30.0, gap]) == [[-1, 0], [0, 1], [1, 0], [0, 1]]
    assert encoded(new=[1.0, 0.0, gap, 1.0])[2] == [pytest.approx(2 / 3), 1]


def test_a_missing_category_is_a_category():
    assert encoded(tier=["a", None, "a", ""]) == [[0, 1], [1, 0], [0, 1], [1, 0]]


def test_a_list_of_strings_is_a_bag():
    seen = [["x", "y", "x"], [], None, ["y"]]
    assert encoded(seen=seen) == [[0, 2, 1], [0, 0, 0], [1, 0, 0], [0, 0, 1]]
    many = [[f"id {n}" for n in range(start, start + 30)] for start in (0, 30, 60, 90)]
    assert np.sum(encoded(seen=many), axis=1).tolist() == [30] * 4


def test_a_feature_without_any_value_does_no_harm():
    for nothing in ([None] * 4, pl.Series([None] * 4, dtype=pl.List(pl.Float64)), [[]] * 4):
        assert one(log_l(x=nothing), "linucb", features=["x"]).headline.value is not None


def test_gaps_in_the_context_the_arm_features_and_the_items():
    arms = [[[1.0], [3.0]], [[None], [2.0]], None, [[2.0], [2.0]]]
    log = log_l(context=[[1.0, 5.0], None, [3.0, 5.0], []], arm_features=arms)
    items = pl.DataFrame({"action": [0, 1], "price": [4.0, None]})
    rows = Bench(log, "uniform", items=items).rows
    assert rows.context.tolist() == [[1, 5, 0], [2, 5, 1], [3, 5, 0], [2, 5, 1]]
    assert rows.arm_lists[:, :, 0].tolist() == [[1, 3], [2, 2], [2, 2], [2, 2]]
    assert rows.items.tolist() == [[0, 0], [0, 1]]
    result = nbreplay.evaluate(log, "linucb", items=items)
    assert result.log.missing == {"context": 2, "arm_features": 2}
    assert "Item features are missing in some rows: 'price' in 1." in " ".join(result.notes)


def test_a_learner_finds_the_signal_in_what_is_missing():
    rng = np.random.default_rng(1)
    action, known = rng.integers(2, size=2000), rng.random(2000) < 0.5
    income = np.where(known, rng.normal(size=2000), np.nan)
    log = pl.DataFrame({"action": action, "reward": action == known, "income": income})
    options = {"features": ["income"], "logging": "uniform"}
    result = nbreplay.evaluate(log, "linucb", **options)
    assert result.results[0].headline.value > 0.97
    assert result.log.missing == {"income": int((~known).sum())}
    assert nbreplay.evaluate(log, "linucb", on_invalid="skip", **options) == result


@pytest.mark.slow
def test_a_gap_far_into_a_long_log_is_counted_by_one_process_and_by_two(small_shards):
    log = random_log(90_000).with_columns(pl.col("context").arr.to_list())
    log = log.with_columns(pl.when(pl.int_range(pl.len()) != 77_777).then("context"))
    for jobs in (None, 2):
        result = nbreplay.evaluate(log, ["uniform", "linucb"], estimators="ips", jobs=jobs)
        assert result.log.missing == {"context": 1}
        assert math.isfinite(result.results[1].headline.value)


def test_a_saved_policy_takes_gaps_that_its_training_had_none_of(tmp_path):
    def log(age, tier):
        return pl.DataFrame(
            {"action": [0, 1] * 20, "reward": [0, 1] * 20, "age": age, "tier": tier}
        )

    options, file = {"logging": "uniform", "features": ["age", "tier"]}, tmp_path / "policy"
    one(log(np.arange(40.0), "a"), "linucb", save_policy=file, learn_from="all", **options)
    later = one(
        log([None, 3.5] * 20, ["a", None] * 20),
        [],
        load_policy=file,
        frozen=True,
        greedy=True,
        **options,
    )
    assert values(later)["snips"] == 1
    assert nbreplay.load_policy(file, greedy=True).act({"age": None, "tier": None}).action == 1


def test_warfarins_features_are_taken_as_they_are(tmp_path):
    file = shared("data/warfarin/warfarin.csv.gz")
    lines = pl.read_csv(file, infer_schema=False)
    features = lines.columns[:13]
    lines.with_columns(action=pl.int_range(pl.len()) % 3).write_csv(tmp_path / "doses.csv")
    roles = {"reward": lines.columns[13]}
    written = nbreplay.import_table(
        tmp_path / "doses.csv", tmp_path / "log", map=roles, features=features, logging="uniform"
    )
    log = nbreplay.evaluate(written.path, "linucb").log
    assert (log.rows, log.warnings) == (5528, [])
    counts = [
        log.missing[name] for name in ("Height (cm)", "Weight (kg)", "VKORC1 -1639 consensus")
    ]
    assert counts == [1081, 272, 1481]
