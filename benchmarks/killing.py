"""A run that is killed at 20 random moments and resumed each time, against the unbroken one.

    python -m benchmarks.killing

Every other try has two workers.
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from safetensors import safe_open

import nbreplay
from tests.helpers import tables_of

KILLS = 20


def kept(run: Path) -> bytes:
    if not (file := Path(f"{run}.partial/pass.safetensors")).exists():
        return b""
    with safe_open(file, "numpy") as opened:
        return b"".join(opened.get_tensor(k).tobytes() for k in opened.keys() if "position" in k)  # noqa: SIM118


def main(folder: Path) -> None:
    log = nbreplay.simulate("clusters", folder / "log.parquet", rows=1_500_000, dim=6).path
    policies = [word for name in ("uniform", "neuralts", "club") for word in ("--policy", name)]
    command = [sys.executable, "-m", "nbreplay", "evaluate", log, *policies, "--delay", "100"]
    command += ["--explain-actions", "1", "--resume"]
    quiet, whole, broken = {"stdout": subprocess.DEVNULL}, folder / "whole", folder / "broken"
    subprocess.run([*command, "--out", whole], check=True, **quiet)
    rng, places = random.Random(0), set()
    for turn in range(KILLS):
        flags = ["--out", broken, "--checkpoint-every", "0", "--jobs", str(2 - turn % 2)]
        before = kept(broken)
        with subprocess.Popen([*command, *flags], **quiet) as process:
            # Most tries first get past their start, or all kills would fall in the imports.
            while turn % 5 < 4 and process.poll() is None and kept(broken) == before:
                time.sleep(0.02)
            time.sleep(rng.uniform(0, 0.6 if turn % 5 < 4 else 4))
            assert process.poll() is None, f"try {turn} ended before its kill"
            process.kill()
        places.add(kept(broken))
    subprocess.run([*command, "--out", broken], check=True, **quiet)
    assert tables_of(broken) == tables_of(whole), "the runs differ"
    print(f"{KILLS} kills at {len(places)} different checkpoints: the same result and trace.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
