"""Replay against the same policy playing online."""

import numpy as np
import polars as pl
import pytest

import nbreplay
from nbreplay.data.simulators.logging_policy import logged
from nbreplay.data.simulators.worlds import synthetic
from tests.helpers import Bench, one, values

ROUNDS, SEEDS, ACTIONS = 150, 120, 3


def online(context, means, rng):
    """Thompson sampling per arm, written from the paper. Returns its mean expected reward."""
    d, total = context.shape[1], 0.0
    gram, sums = np.tile(np.eye(d), (ACTIONS, 1, 1)), np.zeros((ACTIONS, d))
    for x, mean in zip(context, means, strict=True):
        gains = np.linalg.inv(gram) @ x
        action = rng.normal((gains * sums).sum(axis=1), 0.3 * np.sqrt(gains @ x)).argmax()
        gram[action] += np.outer(x, x)
        sums[action] += (rng.random() < mean[action]) * x
        total += mean[action]
    return total / len(context)


@pytest.mark.slow
@pytest.mark.parametrize("logging", ["uniform", "softmax"])
def test_replay_agrees_with_playing_online(logging):
    rng, gaps, naive = np.random.default_rng(0), [], []
    for piece in synthetic("linear", [7000] * SEEDS, ACTIONS, 3, 0, 0.5, seed=0):
        log = logged(piece, pl.Series(range(ACTIONS)), logging, "clicks", rng)
        bench = Bench(log.slice(ROUNDS), "lints,v=0.3", seed=len(gaps))
        out = bench.play()
        truth = online(np.array(log["context"][:ROUNDS].to_list()), piece.means[:ROUNDS], rng)
        assert out.accepted.sum() >= ROUNDS
        gaps.append(bench.rows.reward[out.accepted][:ROUNDS].mean() - truth)
        early = bench.rows.row < np.flatnonzero(out.accepted)[ROUNDS - 1]
        naive.append(bench.rows.reward[early & (out.chosen == bench.rows.logged)].mean() - truth)
    error = np.std(gaps) / SEEDS**0.5
    assert abs(np.mean(gaps)) < 3 * error < 0.02
    # Matching without the coin must fail this very test on the softmax log.
    assert (np.mean(naive) > 3 * error) == (logging == "softmax")


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["linucb", "lints", "lints,model=hybrid", "neuralts,steps=2"])
def test_every_estimator_finds_a_learners_true_mean(simulated, policy):
    log = simulated("linear", rows=60_000, actions=4, dim=5, logging="softmax")
    bench = Bench(log, policy)
    truth = (bench.play().distribution * bench.rows.expected_rewards).sum(axis=1).mean()
    for name, estimate in one(log, policy).estimates.items():
        slack = 0.01 if name == "dm" else 0.8 * (estimate.high - estimate.low)
        assert estimate.value == pytest.approx(truth, abs=slack)


def test_varying_numbers_of_candidates_need_the_coin():
    rng, n = np.random.default_rng(0), 60_000
    few = rng.random(n) < 0.5
    action = rng.integers(np.where(few, 2, 8))
    log = pl.DataFrame({"action": action, "reward": few, "few": few}).with_columns(
        candidates=pl.int_ranges(pl.when("few").then(2).otherwise(8))
    )
    assert values(one(log, "constant,action=0", logging="uniform"))["replay"] == pytest.approx(
        0.5, abs=0.02
    )


def test_a_ranker_is_credited_slot_by_slot():
    class Descending:
        columns = ()

        def score(self, frame):
            return frame["candidate"]

    rng, n = np.random.default_rng(0), 30_000
    action, slot = rng.random((n, 4)).argsort()[:, :2].ravel(), np.tile([0, 1], n)
    reward = rng.random(2 * n) < (action + 1) / 4 / (slot + 1)
    columns = {
        "action": action,
        "reward": reward,
        "position": slot + 1,
        "impression": np.arange(2 * n) // 2,
    }
    result = nbreplay.evaluate(pl.DataFrame(columns), Descending, logging="uniform").results[0]
    for name in ("replay", "ips", "snips", "dr"):
        assert values(result)[name] == pytest.approx((1 + 0.75 / 2) / 2, abs=0.015)
