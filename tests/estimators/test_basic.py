import json

import numpy as np
import polars as pl
import pytest

import nbreplay
from tests.helpers import log_l, one, shared, values, warned

ZERO = "constant,action=0"


@pytest.mark.golden
@pytest.mark.parametrize("name", ["ope_single.parquet", "ope_positions.parquet"])
def test_estimators_equal_the_golden_values(name):
    golden = json.loads(shared("golden/expected.json").read_text())[name]
    policies = ["column,name=target_probs", "column,name=greedy_action"]
    result = nbreplay.evaluate(
        shared(f"golden/{name}"), policies, reward_model="column:reward_preds"
    )
    soft, greedy = result.results
    for estimator in ("ips", "snips", "dm", "dr"):
        assert values(soft)[estimator] == pytest.approx(golden["obp"][estimator], abs=1e-12)
    for estimator in ("ips", "snips"):
        assert values(greedy)[estimator] == pytest.approx(
            golden["obp"][f"{estimator}_greedy"], abs=1e-12
        )
    assert soft.effective_sample_size == pytest.approx(golden["facts"]["effective_sample_size"])
    for slot in golden.get("obp_by_position", []):
        where = f"position = {slot['position']}"
        found = one(
            shared(f"golden/{name}"), policies[0], reward_model="column:reward_preds", where=where
        )
        assert values(found)["dr"] == pytest.approx(slot["dr"], abs=1e-12)


@pytest.mark.parametrize(("prediction", "dr"), [(0.5, 0.59375), (0.0, 0.5)])
def test_values_by_hand(prediction, dr):
    found = values(one(log_l(q=[[prediction] * 2] * 4), ZERO, reward_model="column:q"))
    assert [found[name] for name in ("ips", "snips", "dm", "dr")] == pytest.approx(
        [0.5, 8 / 13, prediction, dr]
    )


def test_dr_outside_the_range_is_printed_with_a_note():
    log = pl.DataFrame({"action": [0], "reward": [0], "propensity": [0.1], "q": [[0.9]]})
    result = one(log, ZERO, reward_model="column:q")
    assert result.estimates["dr"].value == pytest.approx(-8.1)
    assert (result.estimates["dr"].low, result.estimates["dr"].high) == (0, 1)
    assert warned(result, "dr is -8.1, outside")


def skewed(rows=40_000):
    """Action 0 pays 1 where it is logged at 0.9, and 0 where it is logged at 0.1."""
    rng = np.random.default_rng(0)
    kind = rng.integers(2, size=rows)
    zero = rng.random(rows) < np.where(kind, 0.9, 0.1)
    propensity = np.where(zero == kind, 0.9, 0.1)
    columns = {"action": 1 - zero, "reward": zero * kind, "propensity": propensity}
    return pl.DataFrame(columns | {"context": kind[:, None]})


def test_every_estimator_undoes_a_skewed_logger():
    result = one(skewed(), ZERO)
    assert list(values(result).values()) == pytest.approx([0.5] * 5, abs=0.02)
    assert not result.warnings


@pytest.mark.parametrize("policy", ["logged", "column,name=propensity"])
def test_the_logger_replays_to_its_own_mean(policy):
    log = skewed()
    found, mean = values(one(log, policy)), log["reward"].mean()
    assert (found["ips"], found["snips"]) == pytest.approx((mean, mean))
    assert found["replay"] == pytest.approx(mean, abs=0.025)
    assert (found["dm"], found["dr"]) == (None, None)


def test_the_logger_has_a_dr_where_all_its_probabilities_are_known(simulated):
    result = nbreplay.evaluate(simulated("linear", rows=5000, logging="softmax"), "logged")
    assert values(result.results[0])["dr"] == pytest.approx(result.log.mean_reward, abs=0.005)


def test_down_sampling_weights_restore_the_mean_but_not_the_precision():
    def logger(clicks, others, weight):
        sizes = [1] * clicks + [weight] * others
        log = pl.DataFrame(
            {"reward": [1] * clicks + [0] * others, "s": sizes, "action": 0, "propensity": 1.0}
        )
        return one(log, "logged", map={"weight": "s"})

    full, sampled = logger(100, 900, 1), logger(100, 90, 10)
    for name in ("ips", "snips", "dr"):
        narrow, wide = full.estimates[name], sampled.estimates[name]
        assert wide.value == pytest.approx(0.1, abs=0.003)
        assert wide.high - wide.low > narrow.high - narrow.low
    assert values(logger(10_000, 9000, 10))["replay"] == pytest.approx(0.1, abs=0.01)


def test_rewards_far_from_zero_keep_their_interval():
    near, far = (one(skewed().with_columns(pl.col("reward") + shift), ZERO) for shift in (0, 1e9))
    for name in ("replay", "snips", "dr"):
        assert far.estimates[name].high - 1e9 == pytest.approx(near.estimates[name].high, abs=1e-5)
