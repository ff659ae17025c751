"""What it costs when a log comes in tiny row groups or files, as streaming writers leave it.

    taskset -c 0 python -m benchmarks.small_parts

Each line is a whole `evaluate` command on the same million rows. The best of three turns counts.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow.parquet as pq

import nbreplay
from nbreplay.tables import Table

ROWS, PARTS = 1_000_000, 2000


def write_forms(folder: Path) -> dict[str, Path]:
    table = pq.read_table(nbreplay.simulate("linear", folder / "source", rows=ROWS).path)
    one, groups, files = folder / "one.parquet", folder / "groups.parquet", folder / "files"
    pq.write_table(table, one, row_group_size=ROWS)
    pq.write_table(table, groups, row_group_size=ROWS // PARTS)
    files.mkdir()
    for part in range(PARTS):
        rows = table.slice(part * ROWS // PARTS, ROWS // PARTS)
        pq.write_table(rows, files / f"{part:04}.parquet")
    return {"one row group": one, "2,000 row groups": groups, "2,000 files": files}


def main(folder: Path) -> None:
    forms, printed = write_forms(folder), set()
    seconds = dict.fromkeys(forms, float("inf"))
    for _ in range(3):
        for name, path in forms.items():
            words = ["-m", "nbreplay", "evaluate", path, "--policy", "linucb", "--format", "csv"]
            began = time.perf_counter()
            printed.add(subprocess.check_output([sys.executable, *words]))
            seconds[name] = min(seconds[name], time.perf_counter() - began)
    assert len(printed) == 1, "the three forms must give the same digits"
    first = seconds["one row group"]
    rows = [(name, f"{took:.2f}", f"{took / first:.2f}") for name, took in seconds.items()]
    print(Table(("a million rows in", "seconds", "ratio"), rows, (1, 2)).markdown())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
