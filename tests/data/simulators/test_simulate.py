import numpy as np
import polars as pl
import pytest

import nbreplay
from nbreplay.data.schema.footer import write_log
from nbreplay.data.schema.roles import Layout
from tests.helpers import Bench, log_l, one, refusal


@pytest.mark.parametrize("kind", ["linear", "nonlinear"])
@pytest.mark.parametrize("logging", ["uniform", "softmax"])
@pytest.mark.parametrize(("rewards", "mean"), [("clicks", 0.2), ("money", 30)])
def test_a_simulated_log_agrees_with_its_ground_truth(simulated, kind, logging, rewards, mean):
    log = simulated(
        kind, rows=40_000, actions=4, logging=logging, rewards=rewards, mean_reward=mean
    )
    rows = Bench(log, "uniform").rows
    noise = rows.reward - rows.at_logged(rows.expected_rewards)
    assert abs(noise.mean()) < 4 * noise.std() / 200
    assert rows.expected_rewards.mean() == pytest.approx(mean, rel=0.15)
    for action in range(4):
        assert np.mean((rows.action == action) / rows.propensity) == pytest.approx(1, abs=0.08)
    assert (rows.propensity.min() < 0.1) == (logging == "softmax")


def test_the_linear_world_is_linear_and_the_seed_fixes_it(simulated, tmp_path):
    rows = Bench(log := simulated("linear", rows=500, users=9), "uniform").rows
    assert np.linalg.lstsq(rows.context, rows.expected_rewards)[1].max() < 1e-12
    again = nbreplay.simulate("linear", tmp_path / "again", rows=500, users=9).path
    assert pl.read_parquet(again).equals(pl.read_parquet(log))


def test_classification_makes_whole_passes_and_hides_the_label(tmp_path):
    table = pl.DataFrame({"reward": range(6), "kind": list("aabbcc")})
    log = nbreplay.simulate("classification", tmp_path / "log", source=table, label="kind").path
    frame = pl.read_parquet(log)
    assert "kind" not in frame.columns
    assert [sorted(piece["feature_reward"]) for piece in frame.iter_slices(6)] == [[*range(6)]] * 3
    truth = table["kind"].gather(frame["feature_reward"])
    assert frame["reward"].to_list() == (frame["action"] == truth).to_list()
    assert one(log, "linucb").parameters["model"] == "per-arm"


@pytest.mark.parametrize(
    "arguments",
    [
        ["linear", "--rows", 0],
        ["linear", "--actions", 1],
        ["linear", "--mean-reward", 2],
        ["classification"],
    ],
)
def test_impossible_simulations_are_refused(tmp_path, arguments):
    assert (
        "must" in (message := refusal("simulate", *arguments, "-o", tmp_path / "x"))
        or "source" in message
    )


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, failure):
    def frames():
        yield log_l()
        raise failure

    (path := tmp_path / "log.parquet").write_text("old")
    with pytest.raises((KeyboardInterrupt, nbreplay.InputError)):
        write_log(path, frames(), Layout())
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")
