"""The neural and the collaborative policies' speed on one core, each against its yardstick.

    python -m benchmarks.policy_speed neural|users|plain

Logs have 10 actions and 20 features, settings are the defaults, and reading Parquet is included.
"""

import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

import nbreplay
from nbreplay.tables import Table

NEURAL = {
    "nonlinear": [
        "neuralts",
        "neuralucb",
        "neural-epsilon-greedy",
        "eenet",
        "neural-linucb",
        "npr",
        "neusquarecb",
        "neufastcb",
        "mufasa",
    ],
    "graph-search": ["gnn-ucb"],
}


def seconds(log: Path, policy: str) -> float:
    start = time.perf_counter()
    nbreplay.evaluate(log, policy, estimators="replay")
    return time.perf_counter() - start


def simulated(folder: Path, kind: str, **options: Any) -> Path:
    return Path(nbreplay.simulate(kind, folder / f"{kind}-{options['rows']}", **options).path)


def neural(folder: Path) -> Table:
    found = {}
    for kind, policies in NEURAL.items():
        logs = [simulated(folder, kind, rows=rows) for rows in (100, 100_000, 1_000_000)]
        found |= {policy: [seconds(log, policy) for log in logs][1:] for policy in policies}
    rows = [
        (policy, f"{long:.1f}", f"{long / found['neuralts'][1]:.1f}", f"{long / short:.1f}")
        for policy, (short, long) in found.items()
    ]
    return Table(
        ("a million rows", "seconds", "over neuralts", "over a tenth of the rows"), rows, (1, 2, 3)
    )


def _alone(logs: list[Path], policy: str) -> tuple[float, float]:
    took = [seconds(log, policy) for log in logs][-1]
    return took, int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e6


def users(folder: Path) -> Table:
    logs = [simulated(folder, "clusters", rows=rows, users=100_000) for rows in (100, 5_000_000)]
    policies = ["linucb,model=per-user", *(f"{p},blend=false" for p in ("club", "sclub", "dynucb"))]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        found = list(pool.map(_alone, [logs] * len(policies), policies))
    rows = [
        (policy, f"{took:.0f}", f"{took / found[0][0]:.1f}", f"{peak:.1f}")
        for policy, (took, peak) in zip(policies, found, strict=True)
    ]
    return Table(("5 million rows, 100,000 users", "seconds", "ratio", "peak GB"), rows, (1, 2, 3))


def plain(folder: Path) -> Table:
    """The plain version scores ten rows for each that it learns from, as replay does."""
    from tests.helpers import Bench
    from tests.policies.clustering import plain_collaborative as slow

    cases = {
        "club,split=0.7": slow.CLUB,
        "sclub,split=0.9": slow.SCLUB,
        "dynucb": slow.DynUCB,
        "cab,gamma=0.03": slow.CAB,
        "cofiba,split=0.3": slow.COFIBA,
        "goblin": slow.GOBLin,
        "colin": slow.CoLin,
        "locb,radius=0.6,gamma=0.1": slow.LOCB,
        "mcnb,closeness=0.06,shared=false": slow.MCNB,
        "gnb,shared=false": slow.GNB,
        "agg-ucb": slow.AGGUCB,
    }
    log, rows = simulated(folder, "clusters", rows=6000), []
    items = {"action": range(10), "vector": np.random.default_rng(0).normal(size=(10, 20))}
    for spec, reference in cases.items():
        options = {"items": items, "map": {"arm_features": ""}} if "cofiba" in spec else {}
        bench = Bench(
            log, spec if spec.startswith(("gnb", "agg-ucb")) else f"{spec},alpha=0.1", **options
        )
        theirs = reference(bench)
        bench.play(0, 3000)
        start = time.perf_counter()
        bench.play(3000)
        ours = 3000 / (time.perf_counter() - start)
        theirs.learn(0)
        start = time.perf_counter()
        for row in range(1, 21):
            theirs.scores(row)
            if row % 10 == 0:
                theirs.learn(row)
        speed = 20 / (time.perf_counter() - start)
        rows.append(
            (spec.partition(",")[0], f"{ours:,.0f}", f"{speed:,.1f}", f"{ours / speed:,.0f}")
        )
    return Table(("rows a second, 200 users", "nbreplay", "plain", "ratio"), rows, (1, 2, 3))


if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as scratch:
        print(
            {"neural": neural, "users": users, "plain": plain}[sys.argv[1]](
                Path(scratch)
            ).markdown()
        )
