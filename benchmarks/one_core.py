"""Whole commands on one core, timed in turns."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.processes import measure

NBREPLAY = [sys.executable, "-m", "nbreplay"]
VOWPAL_WABBIT = [
    sys.executable,
    "-c",
    "import sys, vowpalwabbit as vw; vw.Workspace(arg_list=sys.argv[1:]).finish()",
]


def run(command: Sequence[object], folder: Path, **environment: str) -> tuple[float, str]:
    """Its seconds, and what it printed."""
    done = measure(*command, folder=folder, **environment)
    return done.seconds, done.printed


def least_seconds(
    commands: Mapping[str, Sequence[object]], folder: Path, turns: int = 3
) -> dict[str, float]:
    """Each command's best time. The first turn may have to compile."""
    times = [{name: run(each, folder)[0] for name, each in commands.items()} for _ in range(turns)]
    return {name: min(turn[name] for turn in times) for name in commands}
