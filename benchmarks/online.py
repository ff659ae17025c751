"""Worlds with known rewards: logs of them under three loggers, and learners run in them online."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import nbreplay
from nbreplay.data.log import Log
from nbreplay.data.schema.roles import LogOptions
from nbreplay.policies.specs import parse_specs
from nbreplay.replay.engine.feedback import Acceptance, AllRows
from nbreplay.replay.engine.runner import PolicyRunner

WORLDS: dict[str, tuple[str, dict[str, Any]]] = {
    "0.5% clicks": ("linear", {"rows": 1_050_000, "dim": 6, "actions": 5, "mean_reward": 0.005}),
    "letter": ("classification", {"rows": 140_000}),
    "linear": ("linear", {"rows": 60_000, "dim": 10, "mean_reward": 0.1}),
    "nonlinear": ("nonlinear", {"rows": 60_000, "dim": 6, "mean_reward": 0.15}),
    "clusters": ("clusters", {"rows": 40_000, "dim": 6, "users": 120, "clusters": 4}),
    "shuttle": ("classification", {"rows": 40_000}),
}
LOGGERS = ("uniform", "softmax", "thompson")
_UNIFORM_SHARE, _RETRAINED_EVERY, _DRAWS = 0.05, 1000, 30


@dataclass(frozen=True)
class World:
    """Contexts, each action's chance of a reward in them, and the options that read them."""

    rows: pl.DataFrame
    means: np.ndarray
    options: dict[str, Any]


def make_world(name: str, data: Path, seed: int, **changed: Any) -> World:
    kind, settings = WORLDS[name]
    is_real = kind == "classification"
    source = {"source": data / f"{name}.csv.gz"} if is_real else {}
    with tempfile.TemporaryDirectory() as folder:
        file = nbreplay.simulate(kind, f"{folder}/log", seed=seed, **source, **settings | changed)
        rows = pl.read_parquet(file.path)
    means = np.array(rows["expected_rewards"].list.to_array(file.actions), np.float64)
    rows = rows.drop("action", "reward", "propensity", "expected_rewards", "cluster", strict=False)
    features = {"features": rows.columns} if is_real else {}
    return World(rows, means, features if "arm_features" not in rows else {"features": []})


def write_log(world: World, logger: str, seed: int) -> pl.DataFrame:
    """The softmax and Thompson loggers play uniformly on a twentieth of their traffic."""
    rng, (rows, actions) = np.random.default_rng([seed, LOGGERS.index(logger)]), world.means.shape
    coins, points = rng.random((2, rows))
    if logger == "thompson":
        odds = _thompson(world, coins, points, rng)
    else:
        # It prefers some actions whatever the context, and the better ones within each.
        spread = world.means.std(axis=1, keepdims=True).mean()
        appeal = rng.normal(size=actions) + 0.5 * world.means / spread
        odds = _mixed(np.exp((appeal - appeal.max(axis=1, keepdims=True)) * (logger == "softmax")))
    played = np.arange(rows), _drawn(odds, points)
    reward = 1.0 * (coins < world.means[played])
    return world.rows.with_columns(action=played[1], reward=reward, propensity=odds[played])


def _mixed(odds: np.ndarray) -> np.ndarray:
    return (
        odds / odds.sum(axis=1, keepdims=True) * (1 - _UNIFORM_SHARE)
        + _UNIFORM_SHARE / odds.shape[1]
    )


def _drawn(odds: np.ndarray, points: np.ndarray) -> np.ndarray:
    return (odds.cumsum(axis=1)[:, :-1] < points[:, None]).sum(axis=1)


def _thompson(
    world: World, coins: np.ndarray, points: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Linear Thompson sampling with a model per action, whose odds are the shares of 30 draws."""
    (rows, actions), log = world.means.shape, _opened(world)
    batches = [(b.context, b.arm_lists) for b in log.batches(features=True)]
    context, arms = map(np.concatenate, zip(*batches, strict=True))
    width, noise = context.shape[1] + arms.shape[2], np.sqrt(world.means.mean())
    grams, sums = np.tile(np.eye(width), (actions, 1, 1)), np.zeros((actions, width))
    odds = np.zeros((rows, actions))
    for start in range(0, rows, _RETRAINED_EVERY):
        at, inverses = slice(start, start + _RETRAINED_EVERY), np.linalg.inv(grams)
        x = np.concatenate([context[at, None].repeat(actions, axis=1), arms[at]], axis=2).swapaxes(
            0, 1
        )
        mean = (x @ (inverses @ sums[:, :, None]))[:, :, 0].T
        spread = noise * np.sqrt(((x @ inverses) * x).sum(axis=2)).T
        wins = (mean + spread * rng.standard_normal((_DRAWS, *mean.shape))).argmax(axis=2)
        odds[at] = _mixed((wins[:, :, None] == np.arange(actions)).mean(axis=0))
        played = _drawn(odds[at], points[at])
        rewards = coins[at] < world.means[at][np.arange(len(played)), played]
        own = x * (played == np.arange(actions)[:, None])[:, :, None]
        grams += own.swapaxes(1, 2) @ own
        sums += (own * rewards[:, None]).sum(axis=1)
    return odds


def _opened(world: World) -> Log:
    rows, actions = world.means.shape
    frame = world.rows.with_columns(action=np.arange(rows) % actions, reward=np.arange(rows) % 2)
    return Log(frame, LogOptions(logging="uniform", **world.options))


def online_values(world: World, learners: Sequence[str], seed: int, runs: int = 3) -> list[float]:
    """Each learner plays every round, and is paid by the true world. The value is the true mean of
    its choices, averaged over several runs."""
    log, totals = _opened(world), np.zeros(len(learners))
    rule = AllRows(Acceptance(1.0, 1.0, needs_probabilities=True))
    for run in range(runs):
        own_seed, rng = 1000 * (seed + 1) + run, np.random.default_rng([seed, 9, run])
        runners = [PolicyRunner(spec, log, own_seed) for spec in parse_specs(list(learners))]
        for batch in log.batches(features=True):
            means, plan = world.means[batch.row], rule.plan(batch, own_seed)
            paid = 1.0 * (rng.random((len(batch), 1)) < means)
            paid.flags.writeable = False
            for number, runner in enumerate(runners):
                chosen = runner.play(batch, plan, drawn=paid).chosen
                totals[number] += means[np.arange(len(batch)), chosen].sum()
    return (totals / runs / len(world.means)).tolist()
