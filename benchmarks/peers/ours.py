"""One piece of our work on the benchmark's files, or the floor under it, in a process of its own.

    python -m benchmarks.peers.ours NAME FOLDER

The time includes reading Parquet, and is that of the second of two runs, so that it leaves out
imports, as the peers' times do.
"""

import json
import sys
import time
from pathlib import Path

import polars as pl

import nbreplay

LINUCB = "linucb,alpha=1,intercept=false"
NARROW = ["action", "reward", "propensity"]


def answer(name: str, folder: Path) -> list[float]:
    log, columns = folder / "log.parquet", folder / "columns.parquet"
    if name == "floor":
        pl.read_parquet(log, columns=["context", *NARROW])
    elif name == "floor-of-columns":
        pl.read_parquet(columns, columns=["probabilities", "predictions", *NARROW])
    elif name == "linucb-all":
        nbreplay.evaluate(log, LINUCB)
    elif name == "columns":
        asked = {"estimators": ["ips", "snips", "dr"], "reward_model": "column:predictions"}
        result = nbreplay.evaluate(columns, "column,name=probabilities", **asked).results[0]
        return [each.value for each in result.estimates.values()]
    else:
        nbreplay.evaluate(log, LINUCB if name == "linucb" else name, estimators="replay")
    return []


def on_the_peers_rows(folder: Path) -> list[float]:
    """A warm start leaves no ties, which each tool would break in its own way."""
    options = {"estimators": "replay", "warm_start": folder / "warm.parquet"}
    result = nbreplay.evaluate(folder / "head.parquet", LINUCB, **options).results[0]
    return [result.accepted, result.headline.value]


if __name__ == "__main__":
    name, folder = sys.argv[1], Path(sys.argv[2])
    answer(name, folder)
    start = time.perf_counter()
    found = answer(name, folder)
    seconds = time.perf_counter() - start
    rows = pl.scan_parquet(folder / "log.parquet").select(pl.len()).collect().item()
    found = on_the_peers_rows(folder) if name == "linucb" else found
    print(json.dumps({"rate": rows / seconds, "answer": found}))
