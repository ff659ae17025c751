"""The sparse policies against Vowpal Wabbit's `--explore_eval` and against the dense default.

    python -m benchmarks.sparse [--events 500000] [--seed 0]

What a learner earns is the true click rate of its choices, over all events. Vowpal Wabbit runs
from its cache, with the same crosses, bits and ε, and with the best of four learning rates.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import nbreplay
from benchmarks.one_core import NBREPLAY, VOWPAL_WABBIT, least_seconds, run
from benchmarks.token_world import CANDIDATES, TokenLog
from nbreplay.data.log import Log
from nbreplay.data.schema.roles import LogOptions
from nbreplay.policies.specs import parse_spec
from nbreplay.replay.engine.feedback import Acceptance, AcceptedRows
from nbreplay.replay.engine.runner import PolicyRunner
from nbreplay.tables import Table

SPARSE = ("sparse-epsilon-greedy", "sparse-squarecb", "sparse-ts")
RATES = (0.5, 0.1, 0.02, 0.005)
_FLAGS = "--cb_explore_adf --explore_eval -q ui -b 20 --epsilon 0.05 -d log.vw -c --quiet"


def earned(path: Path, policy: str, rates: np.ndarray) -> float:
    log, rule = Log(path, LogOptions()), AcceptedRows(Acceptance(1 / CANDIDATES, 1.0))
    runner, total = PolicyRunner(parse_spec(policy, policy), log, 0), 0.0
    for batch in log.batches(features=True):
        total += (runner.play(batch, rule.plan(batch, 0)).distribution * rates[batch.row]).sum()
    return total / len(rates)


def earned_by_vowpal_wabbit(folder: Path, rate: float, rates: np.ndarray) -> float:
    run([*VOWPAL_WABBIT, *_FLAGS.split(), "-l", rate, "-p", "shares"], folder)
    text = (folder / "shares").read_text().replace(":", " ").replace(",", " ")
    pairs = np.array(text.split(), float).reshape(*rates.shape, 2)
    chosen = np.take_along_axis(rates, pairs[..., 0].astype(int), axis=1)
    return float((pairs[..., 1] * chosen).sum(axis=1).mean())


def main(folder: Path, events: int, seed: int) -> None:
    world = TokenLog.drawn(events, seed)
    world.write_text(folder / "log.vw")
    nbreplay.import_vw(folder / "log.vw", folder / "sparse", sparse=True)
    nbreplay.import_vw(folder / "log.vw", folder / "dense")
    by_rate = {rate: earned_by_vowpal_wabbit(folder, rate, world.rates) for rate in RATES}
    best = max(by_rate, key=by_rate.__getitem__)
    evaluate = [*NBREPLAY, "evaluate", "sparse", "--policy"]
    commands = {"Vowpal Wabbit": [*VOWPAL_WABBIT, *_FLAGS.split(), "-l", best]}
    commands |= {name: [*evaluate, name, "--estimator", "replay"] for name in SPARSE}
    commands["the first, with all default estimators"] = [*evaluate, SPARSE[0]]
    seconds = least_seconds(commands, folder, turns=2)
    values = {name: earned(folder / "sparse", name, world.rates) for name in SPARSE}
    values |= {"Vowpal Wabbit": by_rate[best]}
    rows = [
        (
            name,
            f"{took:.1f}",
            f"{seconds['Vowpal Wabbit'] / took:.1f}",
            f"{values.get(name, values[SPARSE[0]]):.4f}",
        )
        for name, took in seconds.items()
    ]
    print(Table(("learner", "seconds", "times as fast", "earns"), rows, (1, 2, 3)).markdown())
    tokens = len(np.unique(world.users)) + len(np.unique(world.candidates))
    print(f"{tokens:,} distinct tokens. Vowpal Wabbit by learning rate: {by_rate}.")
    print(f"Uniform earns {world.rates.mean():.4f}, the best {world.rates.max(axis=1).mean():.4f}.")
    print(f"Dense linucb earns {earned(folder / 'dense', 'linucb', world.rates):.4f}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--events", type=int, default=500_000)
    parser.add_argument("--seed", type=int, default=0)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), **vars(parser.parse_args()))
