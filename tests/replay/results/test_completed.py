"""What results say under completed replay: values, curves, and the checks of the world."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import nbreplay
from tests.environment import ROOT
from tests.helpers import cli, one, random_log, refusal, text_of, warned

COMPLETED = {"learn_from": "completed", "reward_model": "ridge"}


@pytest.fixture(autouse=True)
def only_linear_rivals(request, monkeypatch):
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr("nbreplay.estimators.models.worlds._FEWEST_ROWS", 10**9)


def skilled_log(rows=8000, actions=12):
    """Its logger plays the best action on half of its traffic, and else any."""
    rng = np.random.default_rng(0)
    context = rng.normal(size=(rows, actions))
    best = context.argmax(axis=1)
    action = np.where(rng.random(rows) < 0.5, best, rng.integers(actions, size=rows))
    reward = context[np.arange(rows), action] + rng.normal(size=rows)
    propensity = 0.5 * (action == best) + 0.5 / actions
    columns = {"context": context, "action": action, "reward": reward, "propensity": propensity}
    return pl.DataFrame(columns)


def test_the_headline_is_shrunk_dr_in_the_interval_of_dr():
    result = nbreplay.evaluate(skilled_log(), ["linucb", "lints"], **COMPLETED)
    first, second = result.results
    shrunk, plain = first.estimates["dr-shrink"], first.estimates["dr"]
    assert (first.estimator, first.completed.value) == ("dr-shrink", shrunk.value)
    assert (first.completed.low, first.completed.high) == pytest.approx(
        (plain.low, plain.high), abs=0.005
    )
    assert abs(shrunk.value - plain.value) > 0.005
    (comparison,) = result.comparisons
    assert comparison.difference == pytest.approx(second.headline.value - shrunk.value)
    assert "Completed replay assumes" in text_of(result)


def test_a_policy_does_not_differ_from_itself():
    result = nbreplay.evaluate(random_log(), {"a": "linucb", "b": "linucb"}, **COMPLETED)
    assert (result.comparisons[0].difference, result.comparisons[0].high) == (0, 0)


class Gambler:
    """Keeps to one action, which its seed chooses."""

    def start(self, setup):
        self.action = int(setup.stream("luck").uniform(np.arange(1))[0] < 0.5)

    def choose(self, rounds):
        return nbreplay.Greedy(1.0 * (rounds.candidates == self.action))

    def learn(self, feedback): ...


def test_the_interval_includes_the_learners_luck():
    action = np.arange(4000) % 2
    log = pl.DataFrame({"action": action, "reward": action, "propensity": 0.5})
    found = one(log, Gambler, repeats=3, features=[], **COMPLETED).completed
    assert found.low < 0.4 < 0.6 < found.high


def test_the_curve_shows_when_it_overtakes_the_logger_and_pays_back():
    result = nbreplay.evaluate(skilled_log(), ["linucb,alpha=3", "linucb,alpha=1e6"], **COMPLETED)
    found, explorer = (each.completed for each in result.results)
    rounds, values = zip(*((each.rounds, each.value) for each in found.curve), strict=True)
    assert rounds[-1] == 8000
    assert all(each.low < each.value < each.high for each in found.curve)
    assert values[0] < found.curve[0].logged < found.curve[-1].low
    assert np.diff(rounds, prepend=0) @ values / 8000 == pytest.approx(found.value, rel=0.05)
    assert 0 < found.overtakes < found.pays_back < 4000
    assert f"has paid back its exploration by about round {found.pays_back:,}" in text_of(result)
    assert (explorer.overtakes, explorer.pays_back) == (None, None)


def test_a_horizon_past_the_log_is_a_simulation_that_changes_no_other_figure():
    log = skilled_log(2000)
    plain = one(log, "linucb,alpha=3", **COMPLETED)
    short, long = (one(log, "linucb,alpha=3", horizon=n, **COMPLETED) for n in (300, 9000))
    assert plain.estimates == long.estimates
    assert short.completed.horizon.value + 0.3 < plain.headline.value < long.completed.horizon.value
    assert (short.completed.horizon.simulated, long.completed.horizon.simulated) == (False, True)
    assert [each.simulated for each in long.completed.curve] == [
        each.rounds > 2000 for each in long.completed.curve
    ]
    assert long.completed.horizon.low is None


def test_without_support_there_are_bounds_and_the_models_own_figure():
    log = random_log(900, actions=2).with_columns(candidates=[0, 1, 2])
    found = one(log, "linucb,alpha=50", **COMPLETED)
    assert found.completed.value is None
    assert found.completed.bounds[0] < found.completed.model_only < found.completed.bounds[1]
    assert warned(found, "By the model alone")


@pytest.mark.slow
def test_a_poor_world_is_warned_of_and_the_best_is_not(simulated):
    log = simulated("nonlinear", rows=12_000, actions=3, dim=4)
    poor = one(log, "neuralts,steps=5", **COMPLETED)
    assert warned(poor, "The world (ridge) predicts held-out rewards clearly worse")
    assert warned(poor, "by exact replay, which needs no world")
    best = one(log, "neuralts,steps=5", learn_from="completed")
    assert min(best.completed.losses, key=best.completed.losses.get) in ("network", "trees")
    assert not warned(best, "world")


def test_a_world_that_flatters_the_choices_is_warned_of():
    log = random_log(3000).with_columns(guess=[3.0, 0.0, 0.0])
    found = one(log, "linucb", learn_from="completed", reward_model="column:guess")
    assert warned(found, "The world values its choices at")
    assert found.completed.low < 0 < found.completed.model_only - 2


@pytest.mark.slow
def test_two_worlds_that_rank_the_learners_differently_are_warned_of():
    rng = np.random.default_rng(1)
    log = random_log(6000, actions=2, dim=1)
    x, action = log["context"].to_numpy()[:, 0], log["action"].to_numpy()
    log = log.with_columns(reward=action * (x**2 - 1.2) + 0.3 * rng.normal(size=6000))
    results = nbreplay.evaluate(
        log, [f"{ROOT}/examples/ucb1.py:UCB1", "neuralts,steps=5"], **COMPLETED
    ).results
    assert warned(results[0], "Two kinds of world rank the learners differently")


def test_a_sweep_ranks_by_all_rounds_or_says_that_it_is_starved():
    log, grid = skilled_log(6000), {"alpha": [1, 100]}
    starved = nbreplay.sweep(log, "linucb", grid)
    assert "Replay starves this sweep" in text_of(starved)
    assert "The winner over a learner's first" in text_of(starved)
    found = nbreplay.sweep(log, "linucb", grid, judge=0, **COMPLETED)
    assert found.ranking[0].value == one(log, "linucb,alpha=1", **COMPLETED).completed.value
    assert "starves" not in text_of(found)


def test_a_run_gives_its_reports_and_a_page_with_the_curve(tmp_path):
    log = skilled_log(3000).with_columns(user=pl.int_range(3000) % 40)
    result = nbreplay.evaluate(log, ["linucb", "uniform"], out=tmp_path / "run", **COMPLETED)
    periods = nbreplay.report(tmp_path / "run", "time", against="uniform").groups
    plain = [each.estimates["dr"].value for each in result.results]
    assert periods["loss"].mean() == pytest.approx(plain[1] - plain[0], abs=1e-5)
    assert periods["rounds"].max() == 3000
    assert cli("report", tmp_path / "run", "--html", tmp_path / "page.html").exit_code == 0
    page = (tmp_path / "page.html").read_text()
    assert "Learning curve" in page
    assert "Completed replay assumes" in page


def test_the_gate_takes_it_when_told_and_never_a_horizon(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    skilled_log(5000).write_parquet("log.parquet")

    def configure(policy, more=""):
        Path("nbreplay.toml").write_text(
            f'[[check]]\nname = "home"\nlog = "log.parquet"\nbaseline = "base"\nmargin = 0.1\n'
            f'policy = "{policy}"\nlearn_from = "completed"\nrepeats = 2\n{more}'
        )

    configure("linucb")
    recorded = json.loads(cli("check", "--update", "--format", "json").stdout)["checks"][0]
    alone = one("log.parquet", "linucb", learn_from="completed", repeats=2)
    assert recorded["value"] == pytest.approx(alone.headline.value)
    assert cli("check").exit_code == 0
    configure("linucb,alpha=50")
    assert cli("check").exit_code == 1
    configure("linucb", "horizon = 9000")
    assert "no simulated rounds" in refusal("check")


def test_a_forecast_counts_the_copies():
    log = random_log(2000, dim=30)
    exact, completed = (nbreplay.dry_run(log, "linucb", **each) for each in ({}, COMPLETED))
    assert completed.policies[0].memory_bytes >= 4 * exact.policies[0].memory_bytes
