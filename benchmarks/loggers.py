"""The estimators for several loggers, where one plays the policy's action far less than the other.

python -m benchmarks.loggers [LOGS]
"""

import sys
from functools import partial

import numpy as np
import polars as pl

import nbreplay
from benchmarks.trials import error_and_coverage, on_all_cores
from nbreplay.estimators.intervals import Estimate
from nbreplay.tables import Table

ESTIMATORS = tuple(
    f"{kind}-{score}" for kind in ("balanced", "naive", "weighted") for score in ("ips", "dr")
)
POLICY = "constant,action=0"
LOGGERS = np.array([[0.2] * 5, [0.01, *[0.2475] * 4]])


def two_loggers(rate: float, seed: int, rows: int = 5000) -> pl.DataFrame:
    """Each writes `rows`. Action 0 is clicked at `rate`, and the others at half of that."""
    rng = np.random.default_rng(seed)
    action = np.concatenate([rng.choice(len(odds), rows, p=odds) for odds in LOGGERS])
    logger = np.repeat([0, 1], rows)
    return pl.DataFrame(
        {
            "logger": np.array(["even", "skewed"])[logger],
            "action": action,
            "reward": rng.random(len(action)) < np.where(action == 0, rate, rate / 2),
            "propensity": LOGGERS[logger, action],
            "logger_propensities": LOGGERS.T[action],
        }
    )


def trial(rate: float, seed: int) -> dict[str, Estimate]:
    result = nbreplay.evaluate(two_loggers(rate, seed), POLICY, estimators=ESTIMATORS)
    return result.results[0].estimates


def main(logs: int = 500) -> None:
    rates, columns = (0.02, 0.3, 0.9), []
    for rate in rates:
        found = on_all_cores(partial(trial, rate), logs)
        columns.append([error_and_coverage([e[name] for e in found], rate) for name in ESTIMATORS])
    rows = list(zip(ESTIMATORS, *columns, strict=True))
    print(Table(("true value", *map(str, rates)), rows, range(1, 4)).markdown())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
