"""The other tools beside nbreplay, on the same files, on one core, at 10 actions and 20 features.

    python -m benchmarks.peers [ENVIRONMENT]

The peers are installed into the folder ENVIRONMENT, by default .venv-peers. Every contender has a
process of its own and takes several turns, in rotation; its best one counts.
"""

import json
import subprocess
import sys
import tempfile
import venv
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

import nbreplay
from benchmarks.processes import measure
from nbreplay.tables import Table

HERE = Path(__file__).parent
ROWS, PEER_ROWS, WARM_ROWS, TURNS = 1_000_000, 10_000, 200, 5


class Line(NamedTuple):
    """`ours` names our work that a peer's is set against, and `floor` the reading under it."""

    label: str
    name: str
    floor: str
    ours: str | None = None


LINES = [
    Line("linucb replay", "linucb", "floor"),
    Line("  with the five default estimators", "linucb-all", "floor"),
    Line("Open Bandit Pipeline", "obp", "floor", "linucb"),
    Line("MABWiser", "mabwiser", "floor", "linucb"),
    Line("contextualbandits", "contextualbandits", "floor", "linucb"),
    Line("coba", "coba", "floor", "linucb"),
    Line("Vowpal Wabbit", "vowpal_wabbit", "floor", "linucb"),
    Line("neuralts replay", "neuralts", "floor"),
    Line("neuralucb replay", "neuralucb", "floor"),
    Line("calvera", "calvera", "floor", "neuralucb"),
    Line("the floor", "floor", "floor"),
    Line("ips, snips and dr from columns", "columns", "floor-of-columns"),
    Line("Open Bandit Pipeline", "obp_intervals", "floor-of-columns", "columns"),
    Line("the floor", "floor-of-columns", "floor-of-columns"),
]


def install(environment: Path) -> Path:
    python = environment / "bin" / "python"
    if not python.exists():
        venv.create(environment, with_pip=True)
    pip = [python, "-m", "pip", "install", "--quiet"]
    subprocess.run([*pip, "-r", HERE / "requirements.txt"], check=True)
    bare = ["--no-deps", "--ignore-requires-python", "-r", HERE / "requirements-bare.txt"]
    subprocess.run([*pip, *bare], check=True)
    return python


def write_files(folder: Path) -> None:
    log = pl.read_parquet(nbreplay.simulate("linear", folder / "log.parquet", rows=ROWS).path)
    log.head(PEER_ROWS).write_parquet(folder / "head.parquet")
    log.tail(WARM_ROWS).write_parquet(folder / "warm.parquet")
    odds = pl.Series(np.random.default_rng(0).dirichlet(np.ones(10), ROWS)).arr.to_list()
    columns = log.select("action", "reward", "propensity", predictions="expected_rewards")
    columns.with_columns(probabilities=odds).write_parquet(folder / "columns.parquet")


def main(environment: Path) -> None:
    theirs = [install(environment), HERE / "theirs.py"]
    ours = [sys.executable, "-m", "benchmarks.peers.ours"]
    rate, peak, answer = dict.fromkeys((line.name for line in LINES), 0.0), {}, {}
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder))
        for line in LINES * TURNS:
            done = measure(*(theirs if line.ours else ours), line.name, folder)
            found = json.loads(done.printed.splitlines()[-1])
            rate[line.name] = max(rate[line.name], found["rate"])
            peak[line.name], answer[line.name] = done.megabytes, found["answer"]
    rows = []
    for label, name, floor, against in LINES:
        if checked := bool(against and answer[name]):
            np.testing.assert_allclose(answer[name], answer[against], rtol=1e-9, err_msg=label)
        ratio = f"{rate[against] / rate[name]:,.1f}" if against else ""
        figures = f"{rate[name]:,.0f}", f"{peak[name]:,.0f}", f"{rate[floor] / rate[name]:,.1f}"
        rows.append((label, *figures, ratio, "yes" if checked else ""))
    ratios = "time over the floor's", "time over ours"
    header = ("", "rows a second", "peak MB", *ratios, "same answer")
    print(Table(header, rows, range(1, 5)).markdown())


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else ".venv-peers"))
