"""What the learners earn with their default settings, through replay.

    python benchmarks/learning.py FOLDER

FOLDER holds mushroom.csv.gz and shuttle.csv.gz from the UCI repository, with a `label` column.
"""

import sys
import tempfile
from pathlib import Path
from statistics import fmean

import polars as pl

import nbreplay
from nbreplay.tables import Table

POLICIES = ["uniform", "epsilon-greedy", "linucb", "lints", "neuralucb", "neuralts"]
SEEDS = range(3)
SMALL = {"actions": 5, "dim": 6}


def earned(log: Path | pl.DataFrame, seed: int, **options: object) -> list[float]:
    result = nbreplay.evaluate(log, POLICIES, estimators="snips", seed=seed, **options)
    return [policy.headline.value for policy in result.results]


def one_pass(log: Path, rounds: int) -> pl.DataFrame:
    """The log's first examples, each offered once with every action as one impression.

    Replay then accepts exactly one row per example, which is playing online.
    """
    rows = pl.read_parquet(log)
    classes = rows["action"].unique().sort().to_list()
    once = rows.head(rounds).drop("action", "reward").with_row_index("impression")
    every = once.with_columns(action=pl.lit(classes), reward="expected_rewards")
    return every.explode("action", "reward")


def main(data: Path) -> None:
    worlds = {
        "linear, 20 features": ("linear", {}),
        "nonlinear, 20 features": ("nonlinear", {}),
        "nonlinear, 6 features": ("nonlinear", SMALL | {"rows": 50_000}),
        "0.4% clicks": ("linear", SMALL | {"rows": 1_000_000, "mean_reward": 0.004}),
        "dollars": ("linear", SMALL | {"rewards": "money", "mean_reward": 40}),
        "Mushroom": ("classification", {"source": data / "mushroom.csv.gz"}),
        "Shuttle": ("classification", {"source": data / "shuttle.csv.gz", "rows": 70_000}),
    }
    found: dict[str, list[list[float]]] = {}
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "log.parquet"
        for name, (kind, options) in worlds.items():
            for seed in SEEDS:
                written = nbreplay.simulate(kind, log, seed=seed, **options)
                found.setdefault(name, []).append(earned(log, seed))
                if kind == "classification":
                    online = one_pass(log, written.rows // written.actions)
                    values = earned(online, seed, features=["*"])
                    found.setdefault(f"{name}, no example twice", []).append(values)
    rows = [
        (name, *(f"{fmean(values):#.3g}" for values in zip(*runs, strict=True)))
        for name, runs in found.items()
    ]
    print(Table(("mean reward", *POLICIES), rows, range(1, 7)).markdown())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
