"""Speed away from 10 actions and a warm cache, beside the release that the targets were set by.

    python -m benchmarks.off_the_path [first-run] [importers] [actions] [wide-row] [completed]

Each figure is for whole commands on one core, unless its line says otherwise.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

import nbreplay
from benchmarks.one_core import NBREPLAY, VOWPAL_WABBIT, least_seconds, run
from benchmarks.token_world import TokenLog
from nbreplay.tables import Table

RELEASE, ROWS = "dd5f253", 1_000_000
Line = tuple[str, float, str, float]
"""Some work and its seconds, and what it is set against with the seconds of that."""


def released(folder: Path) -> Path:
    """A folder in which commands run the release's code."""
    (place := folder / "released").mkdir(exist_ok=True)
    archive = subprocess.check_output(["git", "archive", RELEASE, "nbreplay"])
    subprocess.run(["tar", "x"], input=archive, cwd=place, check=True)
    return place


def first_run(folder: Path) -> Iterator[Line]:
    log = nbreplay.simulate("linear", folder / "log", rows=100_000).path
    command = [*NBREPLAY, "evaluate", log, "-p", "neuralts", "-p", "linucb", "--format", "csv"]
    places = folder, released(folder)
    turns = [
        [run(command, place, NUMBA_CACHE_DIR=str(folder / "cache")) for place in places]
        for _ in range(6)
    ]
    assert len({ours[1] for ours, _ in turns}) == 1, "every run must give the same digits"
    first, *later = np.array([[seconds for seconds, _ in turn] for turn in turns])
    warm = np.min(later, axis=0)
    yield "the first run", first[0], "a later one", warm[0]
    yield "the first run", first[0], "the release's", first[1]
    yield "a later run", warm[0], "the release's", warm[1]


def importers(folder: Path) -> Iterator[Line]:
    world, old = TokenLog.drawn(500_000, 0), released(folder)
    world.write_text(folder / "vw")
    world.write_dsjson(folder / "dsjson")
    for kind in ("vw", "dsjson"):
        ours = [*NBREPLAY, "import", kind, folder / kind, "-o", folder / "log"]
        flags = f"--cb_adf --noop --quiet -k --cache_file cache -d {kind}".split()
        theirs = [*VOWPAL_WABBIT, *flags, *(["--dsjson"] if kind == "dsjson" else [])]
        commands = {"": ours, " --sparse": [*ours, "--sparse"], "theirs": theirs}
        seconds, before = least_seconds(commands, folder), run(ours, old)[0]
        for flag in ("", " --sparse"):
            name = f"import {kind}{flag}"
            yield name, seconds[flag], "Vowpal Wabbit's cache", seconds["theirs"]
            yield name, seconds[flag], "the release's", before


def _product_seconds(actions: int) -> float:
    left, right, out = np.ones((2000, 210)), np.ones((210, actions)), np.zeros((2000, actions))
    with threadpool_limits(1):
        start = time.perf_counter()
        for _ in range(ROWS // len(left)):
            np.matmul(left, right, out=out)
        return time.perf_counter() - start


def actions(folder: Path) -> Iterator[Line]:
    short, log = (
        nbreplay.simulate("linear", folder / str(rows), rows=rows, actions=1000).path
        for rows in (2000, ROWS)
    )
    old, exact = released(folder), ("--learn-from", "accepted")
    for place, policy in ((folder, "linucb"), (folder, "neuralts"), (old, "neuralts")):
        run([*NBREPLAY, "evaluate", short, "-p", policy, *exact], place)
    linucb, neuralts = ([*NBREPLAY, "evaluate", log, "-p", p] for p in ("linucb", "neuralts"))
    turns = [(run(linucb, folder)[0], _product_seconds(1000)) for _ in range(2)]
    ours, product = np.min(turns, axis=0)
    yield "linucb at 1,000 actions", ours, "the matrix product alone", product
    ours, before = (run(neuralts, place)[0] for place in (folder, old))
    yield "neuralts at 1,000 actions", ours, "the release's", before


def wide_row(folder: Path) -> Iterator[Line]:
    log = pl.read_parquet(nbreplay.simulate("linear", folder / "source", rows=ROWS).path)
    for name, most in (("even", 10), ("wide", 1000)):
        count = pl.when(pl.int_range(ROWS) == ROWS // 2).then(most).otherwise(10)
        # With a smaller propensity in the wide row, replay would accept fewer rows everywhere.
        offers = {"candidates": pl.int_ranges(count), "propensity": pl.lit(0.1)}
        log.select("context", "action", "reward", **offers).write_parquet(folder / name)
    for policy in ("linucb", "neuralts"):
        commands = {n: [*NBREPLAY, "evaluate", n, "-p", policy] for n in ("even", "wide")}
        seconds = least_seconds(commands, folder)
        yield f"{policy} with one row of 1,000", seconds["wide"], "without it", seconds["even"]


def _numpy_rounds(context: np.ndarray, rewards: np.ndarray) -> None:
    """LinUCB, vectorised over the arms, with cached inverses. It learns on every round."""
    arms, d = rewards.shape[1], context.shape[1]
    inverse, sums, theta = np.tile(np.eye(d), (arms, 1, 1)), *np.zeros((2, arms, d))
    stacked = inverse.reshape(-1, d)
    for x, paid in zip(context, rewards, strict=True):
        gains = stacked.dot(x).reshape(arms, d)
        action = (theta.dot(x) + np.sqrt(gains.dot(x))).argmax()
        inverse[action] -= np.outer(gains[action], gains[action] / (1 + gains[action].dot(x)))
        sums[action] += paid[action] * x
        theta[action] = inverse[action].dot(sums[action])


def completed(folder: Path) -> Iterator[Line]:
    """Each of the three folds plays every round. The copies that check the world count as none."""
    log = nbreplay.simulate("linear", folder / "log", rows=ROWS).path
    head = pl.read_parquet(log, n_rows=ROWS // 10)
    arrays = [np.array(head[name].to_list()) for name in ("context", "expected_rewards")]
    command = [*NBREPLAY, "evaluate", log, "-p", "linucb", "--learn-from", "completed"]
    turns = []
    for _ in range(2):
        start = time.perf_counter()
        _numpy_rounds(*arrays)
        loop = 30 * (time.perf_counter() - start)
        turns.append((run([*command, "--reward-model", "ridge"], folder)[0], loop))
    ours, loop = np.min(turns, axis=0)
    yield "3 million rounds of completed replay", ours, "a numpy loop, scaled from 100,000", loop


STUDIES = {
    "first-run": first_run,
    "importers": importers,
    "actions": actions,
    "wide-row": wide_row,
    "completed": completed,
}

if __name__ == "__main__":
    for study in sys.argv[1:] or STUDIES:
        with tempfile.TemporaryDirectory() as scratch:
            rows = [
                (work, f"{ours:.1f}", other, f"{theirs:.1f}", f"{ours / theirs:.2f}")
                for work, ours, other, theirs in STUDIES[study](Path(scratch))
            ]
        print(Table(("work", "seconds", "against", "seconds", "ratio"), rows, (1, 3, 4)).markdown())
