"""What the networks' sparse schedule of updates costs, against the papers' update every round.

python -m benchmarks.schedule
"""

import tempfile
from pathlib import Path

import numpy as np

import nbreplay
from benchmarks.studies import mean_and_margin, regrets
from nbreplay.tables import Table

POLICIES, ROUNDS, SEEDS = ("neuralts", "neuralucb"), 10_000, range(5)


def main(log: Path) -> Table:
    specs, found = [name + tail for name in POLICIES for tail in ("", ",update_every=1")], []
    for seed in SEEDS:
        nbreplay.simulate("nonlinear", log, rows=105_000, seed=seed)
        found.append([each[:ROUNDS].mean() for each, _ in regrets(log, specs, seed=seed)])
    by_policy = np.transpose(found).reshape(len(POLICIES), 2, -1)
    rows = [
        (name, *(mean_and_margin(each, ".4f") for each in (sparse, dense, dense - sparse)))
        for name, (sparse, dense) in zip(POLICIES, by_policy, strict=True)
    ]
    header = ("regret a round", "default", "update_every=1", "reward that the default gains")
    return Table(header, rows, (1, 2, 3))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(main(Path(folder) / "log.parquet").markdown())
