"""How time and memory follow the log's length and shape, through the command line.

    python -m benchmarks.scale length|shape|production|workers|start [FOLDER]

FOLDER takes the simulated logs, up to 10 GB; by default it is a temporary one. Linux only.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq

import nbreplay
from benchmarks.processes import Finished, measure, measure_ours
from nbreplay.data.schema.footer import write_log
from nbreplay.data.schema.roles import Layout
from nbreplay.tables import Table

MILLION = 1_000_000
RANKER = f"{Path(__file__).parent}/tree_ranker.py:TreeRanker"


def simulated(folder: Path, rows: int, **options: int) -> Path:
    name = "-".join(map(str, (rows, *options.values())))
    if not (file := folder / f"{name}.parquet").exists():
        nbreplay.simulate("linear", file, rows=rows, **options)
    return file


def evaluated(log: object, *flags: object) -> Finished:
    return measure_ours("evaluate", log, *flags)


def length(folder: Path) -> Table:
    """The longer logs are one file of a million rows, copied."""
    rows = pq.read_table(simulated(folder, MILLION)).drop_columns("expected_rewards")
    pq.write_table(rows, first := folder / "first.parquet", row_group_size=1 << 17)
    for millions in (1, 10, 100):
        (folder / str(millions)).mkdir(exist_ok=True)
        for number in range(millions):
            (folder / str(millions) / f"{number}.parquet").write_bytes(first.read_bytes())
    lines = []
    for policy in ("linucb", "neuralts"):
        evaluated(simulated(folder, 1000), "--policy", policy)
        before = None
        for millions in (1, 10, 100):
            now = evaluated(folder / str(millions), "--policy", policy)
            growth = [f"{now[at] / before[at]:.2f}" if before else "" for at in (0, 1)]
            figures = f"{now.seconds:.1f}", growth[0], f"{now.megabytes:.0f}", growth[1]
            lines.append((policy, millions, *figures))
            before = now
    header = ("policy", "million rows", "seconds", "growth", "peak MB", "growth")
    return Table(header, lines, range(1, 6))


def shape(folder: Path) -> Table:
    rng, log = np.random.default_rng(0), folder / "wide.parquet"
    rows = pl.read_parquet(simulated(folder, MILLION), columns=["context", "reward"])
    rows.with_columns(action=rng.integers(1000, size=MILLION), propensity=0.001).write_parquet(log)
    found = {policy: evaluated(log, "--policy", policy) for policy in ("linucb", "neuralts")}
    lines = [(name, f"{each.seconds:.0f}", f"{each.megabytes:.0f}") for name, each in found.items()]
    return Table(("a million rows of 1,000 actions", "seconds", "peak MB"), lines, (1, 2))


def _shop_rows(rows: int, items: pl.DataFrame, offered: int) -> Iterator[pl.DataFrame]:
    rng, size, price = np.random.default_rng(1), 1 << 16, items["price"].to_numpy()
    for start in range(0, rows, size):
        n = min(size, rows - start)
        user = rng.integers(MILLION, size=n)
        steps = rng.integers(1, len(items) // offered + 1, (n, offered)).cumsum(axis=1)
        candidates = (steps + rng.integers(len(items), size=(n, 1))) % len(items)
        action, budget = candidates[np.arange(n), rng.integers(offered, size=n)], user % 97 / 97
        yield pl.DataFrame(
            {
                "user": "u" + pl.Series(user).cast(pl.String),
                "country": "c" + pl.Series(user % 30).cast(pl.String),
                "device": pl.Series(["phone", "tablet", "desktop"]).gather(user % 3),
                "referrer": "site-" + pl.Series(rng.integers(10_000, size=n)).cast(pl.String),
                "budget": budget,
                "candidates": pl.Series(candidates).arr.to_list(),
                "action": action,
                "propensity": np.full(n, 1 / offered),
                "reward": rng.random(n) < 0.1 * np.exp(-4 * np.abs(budget - price[action])),
            }
        )


def shop_log(folder: Path, rows: int, catalogue: int, offered: int) -> Path:
    rng, file = np.random.default_rng(0), folder / f"shop-{rows}-{catalogue}-{offered}.parquet"
    category = "k" + pl.Series(rng.integers(12, size=catalogue)).cast(pl.String)
    items = pl.DataFrame(
        {"action": range(catalogue), "price": rng.random(catalogue), "category": category}
    )
    layout = Layout(features=("country", "device", "referrer", "budget"), items=items)
    write_log(file, _shop_rows(rows, items, offered), layout)
    return file


def production(folder: Path) -> Table:
    """A million users and string features; `neuralts` beside a tree ranker."""
    cases = [(MILLION, 500, 20), (MILLION, 5000, 20), (MILLION, 50_000, 20), (MILLION, 5000, 80)]
    policies, lines = ("--policy", "neuralts", "--policy", RANKER), []
    evaluated(shop_log(folder, 5000, 500, 20), *policies)
    for case in [*cases, (20 * MILLION, 5000, 20)]:
        done = evaluated(shop_log(folder, *case), *policies)
        figures = f"{done.seconds / case[0] * 1e6:.0f}", f"{done.megabytes:,.0f}"
        lines.append((*(f"{n:,}" for n in case), *figures))
    return Table(("rows", "items", "candidates", "µs a row", "peak MB"), lines, range(5))


def workers(folder: Path) -> Table:
    """The best of three turns each, in rotation."""
    sweeps = {
        "linucb, 64 runs": ("linucb", "alpha=0.1,0.2,0.5,1,2,5,10,20", "ridge=0.1,1,10,100"),
        "neuralts, 16 runs": ("neuralts", "nu=0.01,0.03,0.1,0.3", "ridge=0.1,1"),
    }
    log, lines = simulated(folder, 4 * MILLION), []
    for label, (policy, first, second) in sweeps.items():
        flags = "--policy", policy, "--grid", first, "--grid", second, "--repeats", 2
        measure_ours("sweep", simulated(folder, 1000), *flags)
        turns = [
            measure_ours("sweep", log, *flags, "--format", "json", "--jobs", jobs, one_core=False)
            for jobs in (1, 2) * 3
        ]
        assert len({turn.printed for turn in turns}) == 1, "the digits differ"
        seconds = np.reshape([turn.seconds for turn in turns], (3, 2))
        one, two = seconds.min(axis=0)
        each = ", ".join(f"{alone / shared:.2f}" for alone, shared in seconds)
        lines.append((label, f"{one:.0f}", f"{two:.0f}", f"{one / two:.2f}", each))
    header = ("4 million rows", "one job, seconds", "two jobs", "ratio", "turn by turn")
    return Table(header, lines, (1, 2, 3))


def start(folder: Path) -> Table:
    libraries = (
        "import click, msgspec, numba, numpy, polars, pyarrow.parquet, rich.console, rich.table"
    )
    log, turns = simulated(folder, 10_000), []
    for _ in range(8):
        imported = measure(sys.executable, "-c", libraries)
        turns.append((imported.seconds, evaluated(log, "--policy", "linucb").seconds))
    floor, ours = np.min(turns, axis=0)
    line = ("linucb on 10,000 rows", f"{ours:.2f}", f"{floor:.2f}", f"{ours / floor:.2f}")
    return Table(("a whole command", "seconds", "imports alone", "ratio"), [line], (1, 2, 3))


if __name__ == "__main__":
    studies = {each.__name__: each for each in (length, shape, production, workers, start)}
    with tempfile.TemporaryDirectory(dir=(sys.argv[2:] or [None])[0]) as scratch:
        print(studies[sys.argv[1]](Path(scratch)).markdown())
