"""When `evaluate` adds completed replay without being asked."""

import json

import polars as pl
import pytest

import nbreplay
from tests.helpers import cli, one, random_log, resumed_to_the_end, text_of

pytestmark = pytest.mark.usefixtures("automatic_completed_replay")


def without_completed(result):
    found = result.to_dict()
    return found | {"notes": [], "results": [r | {"completed": None} for r in found["results"]]}


def test_a_starved_learner_gains_its_value_on_all_rounds_and_nothing_else_changes():
    log, policies = random_log(), ["linucb", "uniform"]
    added = nbreplay.evaluate(log, policies)
    exact = nbreplay.evaluate(log, policies, learn_from="accepted")
    assert without_completed(added) == without_completed(exact)
    assert [each.completed for each in (added.results[1], *exact.results)] == [None] * 3
    asked = one(log, "linucb", learn_from="completed").headline
    found = added.results[0].completed
    assert (found.value, found.low, found.high, found.rounds) == (*vars(asked).values(), 400)
    assert text_of(added).index("On all 400 rounds, by completed replay") < text_of(added).index(
        "accepted"
    )


def test_the_command_tells_a_stated_default_from_none(save):
    def found(*flags):
        outcome = cli("evaluate", save(random_log()), "-p", "linucb", "--format", "json", *flags)
        return json.loads(outcome.stdout)["results"][0]["completed"]

    assert found()["losses"].keys() == {"ridge", "logistic"}
    assert found("--reward-model", "logistic")["world"] == "logistic"
    assert found("--learn-from", "accepted") is None


def test_with_enough_accepted_rows_the_result_names_the_option_and_its_time():
    result = nbreplay.evaluate(random_log(3300), "linucb")
    assert result.results[0].completed is None
    assert "about its first 1,100 rounds, of the log's 3,300" in text_of(result)
    assert "--learn-from completed values all of them, and would take roughly" in text_of(result)


@pytest.mark.parametrize(("most", "added"), [(1200, True), (1199, False)])
def test_a_large_log_must_ask_for_it(most, added, monkeypatch):
    monkeypatch.setattr("nbreplay.replay.setup.automatic.MOST_CANDIDATES", most)
    assert bool(one(random_log(), "linucb").completed) == added


def test_a_frozen_learner_gets_none():
    assert one(random_log(), "linucb", holdout=0.5).completed is None


@pytest.mark.parametrize("log", [random_log(6), random_log().with_columns(reward=pl.lit(0))])
def test_where_no_world_can_be_fitted_there_is_a_note(log):
    result = nbreplay.evaluate(log, "linucb")
    assert result.results == nbreplay.evaluate(log, "linucb", learn_from="accepted").results
    assert "Completed replay could not value the learners" in result.notes[-1]


def test_the_saved_policy_is_that_of_exact_replay(tmp_path):
    one(random_log(), "linucb", save_policy=tmp_path / "added")
    one(random_log(), "linucb", save_policy=tmp_path / "exact", learn_from="accepted")
    added, exact = (
        one(random_log(seed=1), [], load_policy=tmp_path / name, frozen=True)
        for name in ("added", "exact")
    )
    assert added.estimates == exact.estimates


def test_a_loaded_learner_goes_on_from_its_file(tmp_path):
    earlier, log = random_log(4000, actions=8, dim=8, seed=1), random_log(actions=8, dim=8)
    one(earlier, "linucb", learn_from="all", save_policy=tmp_path / "m")
    trained = one(log, [], load_policy=tmp_path / "m").completed
    assert trained.model_only > one(log, "linucb").completed.model_only + 0.15


def test_both_passes_are_resumed(tmp_path, small_shards):
    resumed, stops = resumed_to_the_end(random_log(), "lints", out=tmp_path / "run")
    assert resumed.to_dict() == nbreplay.evaluate(random_log(), "lints").to_dict()
    assert stops > 2 * (400 // 64)


def test_the_gate_never_adds_it(save, tmp_path, monkeypatch):
    monkeypatch.setattr("nbreplay.estimators.models.worlds.Worlds.__init__", None)
    check = f'name = "home"\nlog = "{save(random_log())}"\nbaseline = "base"\npolicy = "linucb"'
    (tmp_path / "gate.toml").write_text(f"[[check]]\n{check}\nmargin = 0.1")
    assert cli("check", "--update", "--config", tmp_path / "gate.toml").exit_code == 0


def test_a_forecast_includes_it():
    added = nbreplay.dry_run(random_log(), "linucb")
    exact = nbreplay.dry_run(random_log(), "linucb", learn_from="accepted")
    assert added.policies[0].memory_bytes > 4 * exact.policies[0].memory_bytes
