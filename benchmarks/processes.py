"""Running a command in a process of its own, to learn its time and its peak memory. Linux only."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1")
# A child's peak starts at its parent's size, so the parent that measures it must be small.
_PARENT = """
import json, os, resource, subprocess, sys, time
if sys.argv[1] == "True":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
start = time.perf_counter()
done = subprocess.run(sys.argv[2:], capture_output=True, text=True)
seconds = time.perf_counter() - start
if done.returncode:
    sys.exit(done.stderr)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
print(json.dumps([seconds, peak, done.stdout]))
"""


class Finished(NamedTuple):
    seconds: float
    megabytes: float
    printed: str


def measure(
    *command: object, one_core: bool = True, folder: Path | None = None, **variables: str
) -> Finished:
    """It runs in `folder`, where a package is used before the installed one."""
    words = [sys.executable, "-c", _PARENT, str(one_core), *map(str, command)]
    environment = os.environ | (_ONE_THREAD if one_core else {}) | variables
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    return Finished(*json.loads(subprocess.check_output(words, env=environment, cwd=folder)))


def measure_ours(*arguments: object, one_core: bool = True) -> Finished:
    return measure(sys.executable, "-m", "nbreplay", *arguments, one_core=one_core)
