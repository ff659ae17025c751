"""Each importer's speed, and its peak memory on ten times the input.

python -m benchmarks.importing
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from nbreplay.tables import Table

_WORDS = " ".join(f"f{at}:0.{at}" for at in range(5))
_FIVE = {f"f{at}": at / 10 for at in range(5)}
_LABEL = {"_label_cost": 1, "_label_probability": 0.25, "_labelIndex": 0}
_SIX = " ".join(f"{at}:0.{at}" for at in range(1, 7))
EVENTS = {
    "vw": f"shared | {_WORDS}\n0:1:0.25 | {_WORDS}\n" + f"| {_WORDS}\n" * 3 + "\n",
    "dsjson": json.dumps(_LABEL | {"c": _FIVE | {"_multi": [_FIVE] * 4}}) + "\n",
    "r6": f"1241000000 1 0 |user {_SIX}" + "".join(f" |{at} {_SIX}" for at in range(4)) + "\n",
}


def write_tables(folder: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    columns = {"event_id": np.arange(rows), "timestamp": rng.integers(rows, size=rows)}
    columns |= {"action": rng.integers(10, size=rows), "propensity": np.full(rows, 0.1)}
    table = pl.DataFrame(columns | {f"x{at}": rng.random(rows).round(4) for at in range(10)})
    table.write_csv(folder / "decisions.csv")
    table.gather_every(10).select("event_id", reward=1).write_csv(folder / "outcomes.csv")
    table.with_columns(reward=0).write_csv(folder / "table.csv")
    table.with_columns(reward=0).write_ndjson(folder / "table.jsonl")


def measure(folder: Path, *arguments: str) -> tuple[float, float]:
    """Seconds and peak MB. `getrusage` would start from the size of this process."""
    report = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    code = f"from nbreplay.cli import main; main(standalone_mode=False); {report}"
    start, command = (
        time.perf_counter(),
        [sys.executable, "-c", code, "import", *arguments, "-o", "log"],
    )
    printed = subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout
    return time.perf_counter() - start, int(printed.split()[-1]) / 1000


def main(folder: Path) -> None:
    found: dict[str, list[tuple[int, float, float]]] = {}
    for times in (1, 10):
        for kind, event in EVENTS.items():
            (folder / kind).write_text(event * (rows := 30_000 * times))
            found.setdefault(kind, []).append((rows, *measure(folder, kind, kind)))
        write_tables(folder, rows := 500_000 * times)
        for words in ("table.csv", "table.jsonl", "decisions.csv --outcomes outcomes.csv --sort"):
            found.setdefault(words, []).append((rows, *measure(folder, "table", *words.split())))
    table = [
        (
            name,
            f"{rows:,}",
            f"{rows / took:,.0f}",
            f"{small[2]:.0f}",
            f"{peak:.0f}",
            f"{peak / small[2]:.2f}",
        )
        for name, (small, (rows, took, peak)) in found.items()
    ]
    header = ("import", "rows", "rows a second", "peak MB at a tenth", "peak MB", "ratio")
    print(Table(header, table, range(1, 6)).markdown())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
