"""`learn` beside other tools' learners, and on logs where there is nothing to gain.

    python -m benchmarks.offline peers FOLDER [ENVIRONMENT]
    python -m benchmarks.offline nothing

FOLDER holds the classification sets. The peers are installed into ENVIRONMENT, by default
.venv-peers.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import nbreplay
from benchmarks.peers.__main__ import HERE, install
from benchmarks.processes import measure, measure_ours
from benchmarks.trials import FIRST_SEED, on_all_cores
from nbreplay.tables import Table

SETS = ("letter", "shuttle", "mnist_5k")
OBP = ("IPWLearner", "IPWLearner, forest", "QLearner", "NNPolicyLearner")
VW = ("cb_adf mtr 1", "cb_adf mtr 5", "cb_adf dr 1")
SEEDS, TEST_SHARE, EMPTY_LOGS = 2, 0.2, 200


def labelled_log(file: Path, log: Path, seed: int) -> pl.DataFrame:
    """Log one pass over most of the examples under a skewed logger, and give the others."""
    examples = pl.read_csv(file).sample(fraction=1, shuffle=True, seed=seed)
    cut = round(TEST_SHARE * examples.height)
    logged = {"source": examples[cut:], "rows": examples.height - cut, "logging": "softmax"}
    nbreplay.simulate("classification", log, seed=seed, **logged)
    return examples[:cut]


def accuracy(policy: Path, test: pl.DataFrame) -> float:
    chosen = [each.action for each in nbreplay.load_policy(policy).act_many(test.drop("label"))]
    return float((pl.Series(chosen) == test["label"]).mean())


def write_arrays(log: Path, test: pl.DataFrame, file: Path) -> None:
    rows, features = pl.read_parquet(log), test.drop("label").columns
    context, classes = rows[features].to_numpy(), rows["action"].unique().sort().to_numpy()
    mean, scale = context.mean(axis=0), np.where(context.std(axis=0) > 0, context.std(axis=0), 1)
    np.savez(
        file,
        context=(context - mean) / scale,
        action=classes.searchsorted(rows["action"].to_numpy()),
        reward=rows["reward"].to_numpy(),
        propensity=rows["propensity"].to_numpy(),
        actions=len(classes),
        test=(test[features].to_numpy() - mean) / scale,
        label=classes.searchsorted(test["label"].to_numpy()),
    )


def contest(file: Path, python: Path, seed: int) -> dict[str, list[float]]:
    """Each contender's seconds and accuracy. Ours is the whole command, from its start."""
    with tempfile.TemporaryDirectory() as scratch:
        log, policy, arrays = (Path(scratch, name) for name in ("log.parquet", "policy", "log.npz"))
        write_arrays(log, test := labelled_log(file, log, seed), arrays)
        seconds = measure_ours("learn", log, "-o", policy).seconds
        found = {"nbreplay learn": [seconds, accuracy(policy, test)]}
        for name in (*OBP, *VW):
            found[name] = json.loads(measure(python, HERE / "learners.py", name, arrays).printed)
    print(file.name, seed, found, file=sys.stderr)
    return found


def beside_peers(folder: str, environment: str = ".venv-peers") -> None:
    python, seeds = install(Path(environment)), range(FIRST_SEED, FIRST_SEED + SEEDS)
    runs = [[contest(Path(folder, f"{name}.csv.gz"), python, s) for s in seeds] for name in SETS]
    rows = []
    for name in runs[0][0]:
        means = [np.mean([run[name] for run in of_set], axis=0) for of_set in runs]
        cells = [f"{right:.3f} ({seconds:.0f} s)" for seconds, right in means]
        rows.append((name, *cells, f"{np.mean(means, axis=0)[1]:.3f}"))
    print(Table(("learner", *SETS, "mean"), rows, (1, 2, 3, 4)).markdown())


def nothing_to_gain(seed: int, rows: int = 20_000) -> pl.DataFrame:
    """Ten equal actions under a skewed logger. Clicks are near 5%, and follow the context alone."""
    rng = np.random.default_rng(seed)
    context = rng.normal(size=(rows, 5))
    odds = np.exp(1.5 * np.tanh(context @ rng.normal(size=(5, 10))))
    odds /= odds.sum(axis=1, keepdims=True)
    action = (rng.random((rows, 1)) >= odds.cumsum(axis=1)[:, :-1]).sum(axis=1)
    reward = rng.random(rows) < 0.05 + 0.03 * np.tanh(context[:, 0])
    propensity = odds[np.arange(rows), action]
    return pl.DataFrame(
        {"context": context, "action": action, "reward": reward, "propensity": propensity}
    )


def false_claim(seed: int) -> tuple[bool, bool]:
    """Whether it claims an improvement, and whether its interval holds the true 0."""
    with tempfile.TemporaryDirectory() as scratch:
        found = nbreplay.learn(nothing_to_gain(seed), Path(scratch, "policy"))
    return found.improves, found.low is not None and found.low <= 0 <= found.high


def with_nothing_to_gain() -> None:
    claims, held = np.sum(on_all_cores(false_claim, EMPTY_LOGS), axis=0)
    print(f"Of {EMPTY_LOGS} logs, {claims} claim an improvement, and {held} intervals hold 0.")


if __name__ == "__main__":
    {"peers": beside_peers, "nothing": with_nothing_to_gain}[sys.argv[1]](*sys.argv[2:])
