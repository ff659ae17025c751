"""Whole commands on one core, timed in turns."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

NBREPLAY = [sys.executable, "-m", "nbreplay"]
VOWPAL_WABBIT = [
    sys.executable,
    "-c",
    "import sys, vowpalwabbit as vw; vw.Workspace(arg_list=sys.argv[1:]).finish()",
]
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1")


def run(command: Sequence[object], folder: Path, **environment: str) -> tuple[float, str]:
    """Its seconds, and what it printed. A package in `folder` is used before the installed one."""
    core, start = {min(os.sched_getaffinity(0))}, time.perf_counter()
    variables = os.environ | _ONE_THREAD | environment
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    done = subprocess.run(
        list(map(str, command)),
        cwd=folder,
        env=variables,
        preexec_fn=lambda: os.sched_setaffinity(0, core),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - start, done.stdout


def least_seconds(
    commands: Mapping[str, Sequence[object]], folder: Path, turns: int = 3
) -> dict[str, float]:
    """Each command's best time. The first turn may have to compile."""
    times = [{name: run(each, folder)[0] for name, each in commands.items()} for _ in range(turns)]
    return {name: min(turn[name] for turn in times) for name in commands}
