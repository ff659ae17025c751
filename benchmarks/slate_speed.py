"""The slate estimators' speed and memory beside Open Bandit Pipeline's, and the cost of metrics.

    python -m benchmarks.slate_speed [ENVIRONMENT]

ENVIRONMENT is that of `benchmarks.peers`. Ours are whole commands, on one core.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.peers.__main__ import HERE, install
from benchmarks.processes import Finished, measure, measure_ours
from benchmarks.slate_world import SlateWorld
from nbreplay.tables import Table

WORLD, FILE_ROWS, TURNS = SlateWorld(), 1_000_000, 3
PEER_ROWS = (5_000, 50_000)
FROM_COLUMNS = (
    *("--policy", "column,name=target,prefix=prefix_target"),
    *("--estimator", "iips,rips,slate-ips", "--map", "prefix_propensity=prefix_propensity"),
)
ONE_METRIC = ("--metric", "revenue")
THREE_METRICS = ("--metric", "revenue,latency,dwell")


def rows_of(number: int) -> pl.DataFrame:
    """With the ranker's probabilities of what was logged, as Open Bandit Pipeline needs them."""
    impressions = FILE_ROWS // WORLD.slots
    log = WORLD.log(impressions, number, first=number * impressions)
    target, prefix = WORLD.ranker_probabilities(log)
    dwell = np.random.default_rng(number).exponential(30, log.height) * log["reward"]
    return log.with_columns(target=target, prefix_target=prefix, dwell=dwell)


def write_files(folder: Path) -> None:
    for name in ("1", "10"):
        (folder / name).mkdir()
    for number in range(10):
        rows_of(number).write_parquet(file := folder / "10" / f"{number}.parquet")
        if not number:
            (folder / "1" / file.name).hardlink_to(file)
    for rows in PEER_ROWS:
        (folder / str(rows)).mkdir()
        head = pl.read_parquet(folder / "1" / "0.parquet", n_rows=rows)
        head.write_parquet(folder / str(rows) / "slates.parquet")


def best(commands: dict[str, tuple[object, ...]]) -> dict[str, Finished]:
    """Each one's fastest turn, in rotation."""
    turns = [
        {name: measure_ours("evaluate", *c) for name, c in commands.items()} for _ in range(TURNS)
    ]
    return {name: min(turn[name] for turn in turns) for name in commands}


def against_the_peer(folder: Path, python: Path) -> Table:
    ours = best({name: (folder / name, *FROM_COLUMNS) for name in ("1", "10")})
    rate = 10 * FILE_ROWS / ours["10"].seconds
    lines = [
        (
            "nbreplay",
            f"{int(name) * FILE_ROWS:,}",
            f"{int(name) * FILE_ROWS / done.seconds:,.0f}",
            f"{done.megabytes:,.0f}",
            "",
        )
        for name, done in ours.items()
    ]
    for rows in PEER_ROWS:
        place = folder / str(rows)
        turns = [measure(python, HERE / "theirs.py", "obp_slates", place) for _ in range(TURNS)]
        found = max(
            (json.loads(t.printed.splitlines()[-1]) for t in turns), key=lambda f: f["rate"]
        )
        own = json.loads(measure_ours("evaluate", place, *FROM_COLUMNS, "--format", "json").printed)
        values = [each["value"] for each in own["results"][0]["per_impression"].values()]
        np.testing.assert_allclose(values, found["answer"], rtol=1e-9)
        figures = (
            f"{found['rate']:,.0f}",
            f"{turns[0].megabytes:,.0f}",
            f"{rate / found['rate']:,.0f}",
        )
        lines.append(("Open Bandit Pipeline", f"{rows:,}", *figures))
    return Table(("", "rows", "rows a second", "peak MB", "time over ours"), lines, range(1, 5))


def cost_of_metrics(folder: Path) -> Table:
    runs = {
        "from columns, 10 million rows": (folder / "10", *FROM_COLUMNS),
        "a ranker's scores, 1 million rows": (folder / "1", "-p", "column,name=mine,holds=scores"),
        "`linucb`, 1 million rows": (folder / "1", "-p", "linucb"),
    }
    lines = []
    for name, run in runs.items():
        found = best({"none": run, "one": (*run, *ONE_METRIC), "three": (*run, *THREE_METRICS)})
        none, one, three = (each.seconds for each in found.values())
        lines.append((name, *(f"{each:.1f}" for each in (none, one, three)), f"{three / one:.2f}"))
    header = ("seconds", "the reward alone", "one metric", "three metrics", "three over one")
    return Table(header, lines, range(1, 5))


def main(environment: Path) -> None:
    python = install(environment)
    with tempfile.TemporaryDirectory() as name:
        write_files(folder := Path(name))
        print(against_the_peer(folder, python).markdown(), end="\n\n", flush=True)
        print(cost_of_metrics(folder).markdown())


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else ".venv-peers"))
