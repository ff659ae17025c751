"""The estimators for loggers, categories and continuous actions beside Open Bandit Pipeline's.

    python -m benchmarks.estimator_speed [ENVIRONMENT]

ENVIRONMENT is that of `benchmarks.peers`. Ours are whole commands, on one core. Theirs are one call
of `estimate_interval` on arrays in memory. A second table is for a catalogue of 100,000 items.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.peers.__main__ import HERE, install
from benchmarks.processes import measure, measure_ours
from nbreplay.tables import Table

ACTIONS, FILE_ROWS, FILES, PEER_ROWS = 20, 1_000_000, 5, 20_000
RESAMPLES = (10_000, 100)
"""The default of an estimator's `estimate_interval`, and that of `OffPolicyEvaluation`."""
OF_IDS = (
    *(f"{kind}-{score}" for kind in ("naive", "balanced", "weighted") for score in ("ips", "dr")),
    *("mips", "sn-mips"),
)
OF_NUMBERS = ("kernel-ips", "kernel-snips", "kernel-dr")
OTHER_FORMULA = ("weighted-dr", "kernel-dr")
"""Open Bandit Pipeline's values of these differ from ours. docs/switching.md says why."""


def of_ids(rows: int, seed: int) -> pl.DataFrame:
    rng, logger = np.random.default_rng(seed), np.arange(rows) % 2
    odds = np.array([np.ones(ACTIONS), np.linspace(1, 5, ACTIONS)])
    odds /= odds.sum(axis=1, keepdims=True)
    action = np.choose(logger, [rng.choice(ACTIONS, rows, p=each) for each in odds])
    rates = np.linspace(0.2, 0.6, ACTIONS)
    return pl.DataFrame(
        {
            "logger": logger,
            "action": action,
            "category": action % 10,
            "reward": 1.0 * (rng.random(rows) < rates[action]),
            "propensity": odds[logger, action],
            "logging_probs": odds[logger],
            "logger_propensities": odds.T[action],
            "mine": rng.integers(ACTIONS, size=rows),
            "predicted": np.tile(rates, (rows, 1)),
        }
    )


def of_numbers(rows: int, seed: int) -> pl.DataFrame:
    """The policy keeps away from the ends, where only our kernel is tilted."""
    rng = np.random.default_rng(seed)
    action, mine = rng.random(rows), rng.uniform(0.1, 0.9, rows)
    columns = {"action": action, "reward": 1.0 * (rng.random(rows) < action), "propensity": 1.0}
    return pl.DataFrame(columns | {"mine": mine, "predicted": action, "predicted_mine": mine})


def flags(name: str) -> tuple[str, ...]:
    model = ("--reward-model", "column:predicted", "--format", "json")
    if name in OF_NUMBERS:
        policy = ("-p", "column,name=mine,predicted=predicted_mine", "--bandwidth", "0.1")
        return (*policy, *model, "--continuous", "0", "1", "--estimator", name.split("-")[1])
    category = ("--category", "category") if "mips" in name else ()
    return ("-p", "column,name=mine", *model, *category, "--estimator", name)


def against_the_peer(folder: Path, python: Path) -> Table:
    lines = []
    for names, make in ((OF_IDS, of_ids), (OF_NUMBERS, of_numbers)):
        large, small = (folder / f"{make.__name__} {size}" for size in ("large", "small"))
        for place in (large, small):
            place.mkdir()
        for number in range(FILES):
            make(FILE_ROWS, number).write_parquet(large / f"{number}.parquet")
        make(PEER_ROWS, 0).write_parquet(small / "log.parquet")
        for name in names:
            own = json.loads(measure_ours("evaluate", small, *flags(name)).printed)["results"][0]
            rate = FILES * FILE_ROWS / measure_ours("evaluate", large, *flags(name)).seconds
            cells = [name, f"{rate:,.0f}"]
            for resamples in RESAMPLES:
                done = measure(python, HERE / "theirs.py", "obp_estimator", small, name, resamples)
                found = json.loads(done.printed.splitlines()[-1])
                cells += [f"{found['rate']:,.0f}", f"{rate / found['rate']:,.1f}"]
            if name not in OTHER_FORMULA:
                value = own["estimates"][own["estimator"]]["value"]
                np.testing.assert_allclose([value], found["answer"], rtol=1e-9)
            lines.append(tuple(cells))
    theirs = (text for n in RESAMPLES for text in (f"theirs, {n:,} resamples", "times faster"))
    return Table(("rows a second", "ours", *theirs), lines, range(1, 6))


def large_catalogue(folder: Path, items: int = 100_000, users: int = 50_000) -> Table:
    """A uniform log with 8 features a row, and 16 features and one of 50 groups an item."""
    rng, rows = np.random.default_rng(0), FILE_ROWS
    group = pl.Series(np.arange(items) % 50).cast(pl.String)
    table = pl.DataFrame(
        {"action": range(items), "group": group, "x": rng.normal(size=(items, 16))}
    )
    table.write_parquet(folder / "items.parquet")
    action, mine = rng.integers(items, size=(2, rows))
    columns = {"action": action, "mine": mine, "reward": rng.random(rows) < 0.1 + action % 50 / 200}
    columns |= {"context": rng.normal(size=(rows, 8)), "user": rng.integers(users, size=rows)}
    pl.DataFrame(columns).write_parquet(folder / "log.parquet")
    lists = (rng.integers(items, size=(users, 1)) + np.arange(20)) % items
    pl.DataFrame({"user": range(users), "actions": lists}).write_parquet(folder / "lists.parquet")
    log = (folder / "log.parquet", "--items", folder / "items.parquet", "--all-items")
    log += ("--logging", "uniform", "--estimator", "dr,offcem,mips")
    runs = {
        "an action a row, from a column": ("-p", "column,name=mine"),
        "a list of 20 a user, from a file": ("--decisions", folder / "lists.parquet"),
        "the column, with --out": ("-p", "column,name=mine", "--out", folder / "run"),
    }
    found = {name: measure_ours("evaluate", *log, *run) for name, run in runs.items()}
    lines = [(name, f"{e.seconds:.0f}", f"{e.megabytes:,.0f}") for name, e in found.items()]
    return Table(("policy", "seconds", "peak MB"), lines, (1, 2))


def main(environment: Path) -> None:
    python = install(environment)
    with tempfile.TemporaryDirectory() as name:
        print(against_the_peer(Path(name), python).markdown(), end="\n\n", flush=True)
        print(large_catalogue(Path(name)).markdown())


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else ".venv-peers"))
