"""The collaborative policies' regret, on planted clusters and on ratings.

    python -m benchmarks.collaborative linear|nonlinear|square
    python -m benchmarks.collaborative ratings FOLDER

FOLDER holds the folders movielens and lastfm. Each seed draws another log.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import nbreplay
from benchmarks.studies import mean_and_margin, regrets
from nbreplay.tables import Table

ONE, EACH = "linucb", "linucb,model=per-user"
CLUSTERING = ["club", "sclub", "dynucb", "cab", "cofiba", "goblin", "colin", "locb"]


def study(policies: list[str], seeds: int, kind: str, **options: Any) -> dict[str, list[str]]:
    """Each policy's regret per 1,000 accepted rounds, and its F1."""
    found = []
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as folder:
            log = nbreplay.simulate(kind, Path(folder) / "log", seed=seed, **options).path
            found.append(regrets(log, policies, seed=seed))
    table = {}
    for policy, runs in zip(policies, zip(*found, strict=True), strict=True):
        scores = [result.diagnostics.get("f1", np.nan) for _, result in runs]
        regret = mean_and_margin([1000 * each.mean() for each, _ in runs], ".1f")
        table[policy] = [regret, "-" if np.isnan(scores[0]) else f"{np.mean(scores):.2f}"]
    return table


def main(which: str, data: str = "") -> None:
    if which == "ratings":
        policies = [ONE, EACH, "neuralucb", *CLUSTERING, "mcnb", "gnb", "agg-ucb"]
        sets, size = ("movielens", "lastfm"), {"rows": 30_000, "clusters": 50}
        found = [study(policies, 3, "ratings", source=Path(data, name), **size) for name in sets]
        header, rows = sets, [(p, *(each[p][0] for each in found)) for p in policies]
    else:
        policies = [ONE, EACH, f"{EACH},intercept=true", *CLUSTERING]
        options: dict[str, Any] = {"users": 200, "clusters": 5}
        if which != "linear":
            policies += ["neuralucb", "mcnb", "gnb"]
            options |= {"world": which, "rows": 50_000}
        table = study(policies, 5 if which == "linear" else 3, "clusters", **options)
        header, rows = ("regret", "F1"), [(policy, *cells) for policy, cells in table.items()]
    print(Table(("per 1,000 rounds", *header), rows, (1, 2)).markdown())


if __name__ == "__main__":
    main(*sys.argv[1:])
