"""Costs that differ from row to row."""

import numpy as np
import polars as pl
import pytest

import nbreplay
from tests.helpers import WITH_TOKENS, log_l, one, random_table, text_of, values

PRICED = {"unit_cost": {"large": 1e-4, "small": 2e-4}, "action_cost": {"small": 0.01}}


@pytest.mark.parametrize("tokens", [[4, 1, 2, 1], [[4, 9], [9, 1], [2, 9], [9, 1]]])
def test_the_logged_cost_is_taken_off_the_reward(tokens):
    log, costs = log_l(tokens=tokens), {"map": {"costs": "tokens"}, "unit_cost": {0: 0.1}}
    found = one(log, "constant,action=0", metrics=["total_cost", "reward"], **costs)
    assert values(found)["ips"] == pytest.approx((0.6 / 0.5 - 0.2 / 0.8) / 4)
    assert values(found.metrics["total_cost"])["ips"] == pytest.approx((0.8 + 0.25) / 4)
    assert values(found.metrics["reward"])["ips"] == pytest.approx(0.5)
    assert values(one(log, "constant,action=0", price=0, **costs))["ips"] == pytest.approx(0.5)


def test_a_column_called_costs_is_used_only_when_it_is_mapped():
    found = one(
        log_l(costs=[5, 5, 5, 5], judge=[1, 1, 1, 1], rival=[1, 0, 1, 0]), "constant,action=0"
    )
    assert (values(found)["ips"], found.judge) == (pytest.approx(0.5), None)


def test_both_kinds_of_cost_add_up_and_the_price_scales_them():
    table = random_table()
    quality, tokens = (table[name].to_numpy()[:, 1].mean() for name in ("rewards", "tokens"))
    found = one(
        table, "constant,action=small", price=3, metrics="total_cost", **PRICED, **WITH_TOKENS
    )
    cost = 0.01 + 2e-4 * tokens
    assert found.metrics["total_cost"].headline.value == pytest.approx(cost)
    assert found.headline.value == pytest.approx(quality - 3 * cost)


def test_a_lower_cost_is_better_and_can_be_guarded():
    policies, options = ["constant,action=small", "constant,action=large"], PRICED | WITH_TOKENS
    found = nbreplay.evaluate(random_table(), policies, price=0, metrics="total_cost", **options)
    assert found.results[1].metrics["total_cost"].comparisons[0].verdict == "worse"
    guarded = nbreplay.evaluate(random_table(), policies, guardrails="-total_cost=0.1", **options)
    assert [e.metrics["total_cost"].guardrail for e in guarded.results] == ["holds", "broken"]
    with pytest.raises(nbreplay.InputError, match="a lower cost is better"):
        nbreplay.evaluate(random_table(), policies, guardrails="total_cost=0.1", **options)


def test_the_true_rewards_of_a_drawn_log_are_net_of_costs_too(tmp_path):
    table = random_table()
    nbreplay.draw(table, log := tmp_path / "log.parquet", **WITH_TOKENS)
    nbreplay.evaluate(log, "constant,action=large", unit_cost={"*": 1e-4}, out=tmp_path / "run")
    net = table["rewards"].to_numpy() - 1e-4 * table["tokens"].to_numpy()
    regret = nbreplay.query(tmp_path / "run", "SELECT regret FROM policy_regret").item()
    assert regret == pytest.approx((net.max(axis=1) - net[:, 0]).mean())


def test_tokens_without_a_price_get_a_note():
    assert "Each unit of 'tokens'" in text_of(
        nbreplay.evaluate(random_table(), "uniform", **WITH_TOKENS)
    )


def test_a_monitor_keeps_its_price(tmp_path):
    rows = {"action": [0, 1] * 50, "reward": 1.0, "propensity": 0.5, "tokens": np.arange(100)}
    pl.DataFrame(rows).write_parquet(log := tmp_path / "log.parquet")
    options = {"state": tmp_path / "state", "map": {"costs": "tokens"}, "max_weight": 2}
    nbreplay.monitor(log, "constant,action=0", price=0.001, **options)
    with pytest.raises(nbreplay.InputError, match="`price` has changed"):
        nbreplay.monitor(log, "constant,action=0", price=0.002, **options)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"unit_cost": {0: 1}}, 'map={"costs"'),
        ({"price": 2}, "`price` needs costs"),
        ({"price": -1}, "from 0"),
        ({"map": {"costs": "tokens"}, "unit_cost": {7: 1}}, "`unit_cost`: the log has no action 7"),
        ({"map": {"costs": "gaps"}}, "'gaps' is null"),
        ({"map": {"costs": "tokens"}, "features": ["tokens"]}, "not known when a policy chooses"),
        ({"map": {"costs": "tokens"}, "reward_model": "column:q"}, "leave out the costs"),
        ({"map": {"costs": "tokens", "expected_rewards": "q"}}, "only the logged action's cost"),
    ],
)
def test_bad_costs_are_refused(options, words):
    log = log_l(tokens=[1, 2, 3, 4], gaps=[1, None, 1, 1], q=[[0.5, 0.5]] * 4)
    with pytest.raises(nbreplay.InputError, match=words):
        one(log, "uniform", **options)


@pytest.mark.parametrize(
    ("clean", "dirty"), [("0.25", "$0.25"), ('"[0.25, 0.25]"', '"[0.25, free]"')]
)
def test_a_dirty_cost_in_a_csv_file_is_named_by_its_row(tmp_path, clean, dirty):
    def imported(name, odd):
        rows = [f"{row % 2},1,0.5,{odd if row == 37 else clean}" for row in range(100)]
        (tmp_path / f"{name}.csv").write_text("\n".join(["action,reward,propensity,paid", *rows]))
        nbreplay.import_table(tmp_path / f"{name}.csv", tmp_path / name, map={"costs": "paid"})
        return tmp_path / name

    assert values(one(imported("clean", clean), "uniform"))["ips"] == pytest.approx(0.75)
    with pytest.raises(nbreplay.InputError, match="'paid', at row 38 below the header"):
        imported("dirty", dirty)
