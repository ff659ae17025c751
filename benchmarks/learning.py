"""What the learners earn with their default settings, through replay.

    python benchmarks/learning.py FOLDER

FOLDER holds mushroom.csv.gz and shuttle.csv.gz from the UCI repository, with a `label` column.
"""

import sys
import tempfile
from pathlib import Path
from statistics import fmean

import nbreplay
from nbreplay.tables import Table

POLICIES = ["uniform", "epsilon-greedy", "linucb", "lints", "neuralucb", "neuralts"]
SEEDS = range(3)
SMALL = {"actions": 5, "dim": 6}


def earned(log: Path, seed: int) -> list[float]:
    result = nbreplay.evaluate(log, POLICIES, estimators="snips", seed=seed)
    return [policy.headline.value for policy in result.results]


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
                nbreplay.simulate(kind, log, seed=seed, **options)
                found.setdefault(name, []).append(earned(log, seed))
    rows = [
        (name, *(f"{fmean(values):#.3g}" for values in zip(*runs, strict=True)))
        for name, runs in found.items()
    ]
    print(Table(("mean reward", *POLICIES), rows, range(1, 7)).markdown())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
