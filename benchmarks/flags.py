"""Whether the reports find a cluster that is served badly, and stay silent where none is.

    python benchmarks/flags.py [RUNS]

No log here has ground truth, so every figure comes from doubly robust scores.
"""

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

import nbreplay
from nbreplay.tables import Table

ACTIONS, CLUSTERS, PLANTED = 4, 8, "c3"


@dataclass(frozen=True)
class Case:
    """The best action pays twice `rate`. `skew` is how unevenly the logger plays."""

    rows: int
    users: int
    rate: float
    skew: float


CASES = {
    "20% clicks, 2,000 users": Case(20_000, 2000, 0.2, 0.0),
    "20% clicks, 160 users": Case(20_000, 160, 0.2, 0.0),
    "20% clicks, a skewed logger": Case(40_000, 2000, 0.2, 1.2),
    "3% clicks": Case(100_000, 10_000, 0.03, 0.0),
}


def make_log(case: Case, planted: bool, seed: int) -> pl.DataFrame:
    """The policy plays the best action 70% of the time, or in the planted cluster 10%.

    Clusters differ in size, and users in how much they click.
    """
    rng, n = np.random.default_rng(seed), case.rows
    sizes = np.linspace(2, 1, CLUSTERS)
    cluster = rng.choice(CLUSTERS, case.users, p=sizes / sizes.sum())
    user, best = rng.integers(case.users, size=n), rng.integers(ACTIONS, size=n)
    odds = np.exp(case.skew * rng.standard_normal((n, ACTIONS)))
    odds /= odds.sum(axis=1, keepdims=True)
    action = (rng.random((n, 1)) >= odds.cumsum(axis=1)[:, :-1]).sum(axis=1)
    mean = case.rate * rng.uniform(0.5, 1.5, case.users)[user] * np.where(action == best, 2, 0.67)
    right = rng.random(n) < np.where(planted & (cluster[user] == 3), 0.1, 0.7)
    return pl.DataFrame(
        {
            "user": user,
            "cluster": "c" + pl.Series(cluster[user]).cast(pl.String),
            "context": np.eye(ACTIONS)[best],
            "action": action,
            "reward": rng.random(n) < mean,
            "propensity": odds[np.arange(n), action],
            "model": np.where(right, best, (best + rng.integers(1, ACTIONS, size=n)) % ACTIONS),
        }
    )


def study(case: Case, runs: int, folder: Path) -> dict[str, float]:
    """The share of runs in which each thing happened."""
    found = []
    for seed in range(runs):
        run, reports = folder / "run", []
        for planted in (True, False):
            log = make_log(case, planted, seed)
            nbreplay.evaluate(log, "column,name=model", estimators=["dr"], out=run, force=True)
            reports.append(nbreplay.report(run).groups)
        first, even, users = reports[0].row(0, named=True), reports[1], nbreplay.report(run, "user")
        truth = 0.3 * (2 - 0.67) * case.rate
        found.append(
            {
                "planted: first and flagged": first["cluster"] == PLANTED and first["flagged"],
                "none planted: a cluster flagged": even["flagged"].any(),
                "a user flagged": users.groups["flagged"].any(),
                "intervals that cover": ((even["low"] < truth) & (truth < even["high"])).mean(),
            }
        )
    return pl.DataFrame(found).mean().row(0, named=True)


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    with tempfile.TemporaryDirectory() as scratch:
        results = {name: study(case, count, Path(scratch)) for name, case in CASES.items()}
    rows = [(name, *(f"{x:.1%}" for x in each.values())) for name, each in results.items()]
    print(Table(("log", *next(iter(results.values()))), rows, (1, 2, 3, 4)).markdown())
