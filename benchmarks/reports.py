"""The per-user report against a bare GROUP BY over the same trace, and the size of the page.

    python benchmarks/reports.py [FOLDER]

The run has 20 million rows of a million users. A FOLDER keeps it for the next time.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import duckdb

import nbreplay
from nbreplay.tables import Table

ROWS, USERS, MEMORY = 20_000_000, 1_000_000, "2GB"


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def bare(run: Path) -> None:
    with duckdb.connect(config={"memory_limit": MEMORY}) as connection:
        connection.execute("SET enable_progress_bar = false")
        connection.execute(
            "CREATE TEMP TABLE means AS SELECT policy, user, count(*), avg(regret) "
            "FROM read_parquet($1) GROUP BY policy, user",
            [str(run / "trace" / "*.parquet")],
        )


def main(folder: Path) -> None:
    log, run, page = folder / "log.parquet", folder / "run", folder / "page.html"
    if not run.exists():
        nbreplay.simulate("linear", log, rows=ROWS, users=USERS, actions=4, dim=4)
        options = {"policies": "linucb", "map": {"expected_rewards": ""}}
        plain = seconds(lambda: nbreplay.evaluate(log, **options))
        traced = seconds(lambda: nbreplay.evaluate(log, out=run, **options))
        size = sum(file.stat().st_size for file in run.rglob("*.parquet")) / ROWS
        print(f"--out takes {traced / plain:.1f} times as long, and {size:.0f} bytes a row.\n")
    contenders = {
        "bare GROUP BY": lambda: bare(run),
        "report --by user": lambda: nbreplay.report(run, "user", top=15, memory_limit=MEMORY),
    }
    turns = [{name: seconds(work) for name, work in contenders.items()} for _ in range(4)]
    best = {name: min(turn[name] for turn in turns) for name in contenders}
    rows = [(name, f"{t:.2f}", f"{t / best['bare GROUP BY']:.2f}") for name, t in best.items()]
    print(Table(("", "seconds", "ratio"), rows, (1, 2)).markdown())
    took = seconds(lambda: nbreplay.report_html(run, page, memory_limit=MEMORY))
    print(f"\nThe page has {page.stat().st_size / 1e3:,.0f} kB, and took {took:.0f} seconds.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
