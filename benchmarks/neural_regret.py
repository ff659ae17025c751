"""The neural bandit papers' experiment, through replay: mistakes on classification sets.

    python -m benchmarks.neural_regret FOLDER [PICTURE]

FOLDER holds mushroom, shuttle, magic and mnist_5k as .csv.gz, each with a `label` column.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import nbreplay
from benchmarks.learning import one_pass
from benchmarks.studies import mean_and_margin, regrets
from nbreplay.reports.charts import panel, write_chart
from nbreplay.tables import Table

ROUNDS = {"mushroom": 8124, "shuttle": 10_000, "magic": 10_000, "mnist_5k": 5000}
PUBLISHED = ("published for NeuralTS", "115", "232", "about 2,010", "-")
POLICIES = [
    "epsilon-greedy",
    "linucb",
    "lints",
    "neural-epsilon-greedy",
    "neuralucb",
    "neuralts",
    "eenet",
    "neural-linucb",
    "neural-linucb,rebuild=true",
    "npr",
    "neusquarecb",
    "neufastcb",
]


def mistakes(data: Path, name: str, policies: list[str], seed: int) -> np.ndarray:
    """[policies, rounds]. No example is met twice, as in the papers."""
    with tempfile.TemporaryDirectory() as folder:
        log, source = Path(folder) / "log.parquet", data / f"{name}.csv.gz"
        nbreplay.simulate("classification", log, source=source, rows=ROUNDS[name], seed=seed)
        found = regrets(one_pass(log, ROUNDS[name]), policies, features=["*"], seed=seed)
    return np.array([each for each, _ in found])


def main(data: Path, picture: str | None) -> None:
    columns, panels = [], []
    for name, rounds in ROUNDS.items():
        runs = np.cumsum([mistakes(data, name, POLICIES, seed) for seed in range(5)], axis=2)
        columns.append([mean_and_margin(each) for each in runs[:, :, -1].T])
        print(name, columns[-1], file=sys.stderr)
        at = np.linspace(0, rounds - 1, 41).astype(int)
        curves = [
            pl.DataFrame({"series": policy, "x": at, "y": curve[at]})
            for policy, curve in zip(POLICIES, runs.mean(axis=0), strict=True)
        ]
        panels.append(panel(pl.concat(curves), "rounds", "mistakes", name, points=False))
    rows = [*zip(POLICIES, *columns, strict=True), PUBLISHED]
    print(Table(("mistakes", *ROUNDS), rows, range(1, 5)).markdown())
    if picture:
        write_chart(picture, *panels)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else None)
