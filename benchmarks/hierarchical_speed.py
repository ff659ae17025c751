"""`hierarchical-ucb` beside per-user `linucb`, on a million rows of 100,000 users, on one core.

python -m benchmarks.hierarchical_speed
"""

import tempfile
import time
from pathlib import Path
from typing import Any

import nbreplay
from nbreplay.tables import Table

POLICIES = ["linucb,model=per-user", "hierarchical-ucb"]
LOGS: dict[str, tuple[str, dict[str, Any]]] = {
    "11 arm features": ("clusters", {"dim": 11}),
    "20 arm features": ("clusters", {"dim": 20}),
    "a context of 20, weights per action": ("linear", {"dim": 20}),
}


def seconds(log: Path, policy: str, learn_from: str) -> float:
    began = time.perf_counter()
    nbreplay.evaluate(log, policy, estimators="snips", learn_from=learn_from, jobs=1)
    return time.perf_counter() - began


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "log.parquet"
        for name, (kind, options) in LOGS.items():
            nbreplay.simulate(kind, log, rows=1_000_000, users=100_000, **options)
            for learn_from in ("accepted", "all"):
                turns = [[seconds(log, each, learn_from) for each in POLICIES] for _ in range(3)]
                theirs, ours = map(min, zip(*turns, strict=True))
                cells = (f"{each:.2f}" for each in (theirs, ours, ours / theirs))
                rows.append((name, learn_from, *cells))
    print(Table(("seconds", "learns from", *POLICIES, "ratio"), rows, (2, 3, 4)).markdown())


if __name__ == "__main__":
    main()
