"""What privacy, federation and fair exposure cost, as three sweeps of one simulated log.

    python -m benchmarks.tradeoffs FOLDER

It writes privacy.svg, federation.svg and exposure.svg there.
"""

import sys
import tempfile
from pathlib import Path

import nbreplay

SWEEPS = {
    "privacy": ("private-linucb", {"epsilon": [0.1, 0.3, 1, 3, 10, 30, 100, 1000]}, None),
    "federation": ("federated-linucb", {"threshold": [0, 1, 10, 100, 1000, "inf"]}, "bytes"),
    "exposure": ("fairx-lints", {"c": [0, 1, 3, 10, 30, 1000]}, "gini"),
}


def main(log: Path, folder: Path) -> None:
    nbreplay.simulate("linear", log, rows=500_000, actions=5, dim=6, users=200)
    print(nbreplay.evaluate(log, ["linucb", "lints"], estimators="dr", repeats=3), end="\n\n")
    for name, (policy, grid, versus) in SWEEPS.items():
        options = {"versus": versus, "plot": folder / f"{name}.svg", "estimators": "dr"}
        print(nbreplay.sweep(log, policy, grid, judge=0, repeats=3, **options), end="\n\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch) / "log.parquet", Path(sys.argv[1]))
