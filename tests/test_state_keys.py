"""The keys of checkpoints and saved policies are those of state_keys.txt.

Users' files hold these keys, so add lines to it, and never change one or take one out.
`python -m tests.test_state_keys` prints the present ones.
"""

import tempfile
from contextlib import suppress
from pathlib import Path

import polars as pl
import pytest
from safetensors.numpy import load_file

import nbreplay
from benchmarks.continuous import curved_log
from benchmarks.loggers import LOGGERS, two_loggers
from benchmarks.slate_world import SlateWorld
from nbreplay.estimators.registry import ESTIMATORS
from tests.environment import ROOT
from tests.helpers import (
    DUELING,
    EVERY_LEARNER,
    JUDGED,
    OF_SINGLE_ACTIONS,
    PAIRS,
    TABLE,
    Stopped,
    judged_log,
    random_pairs,
    random_table,
    rich_log,
    stopping_at_checkpoints,
)

VARIANTS = ["lints,model=hybrid", "neuralucb,width=2,covariance=full", "eenet,decision=network"]
OF_SLATES = {
    "policies": ["uniform", "linucb"],
    "estimators": [name for name, kind in ESTIMATORS.items() if kind.by_slot],
    "guardrails": {"revenue/reward": 0.1},
    "position_bias": [1, 0.5],
}
OF_LOGGERS = ["balanced-dr", "balanced-snips", "weighted-ips", "mips", "offcem", "auto"]
CASES = {
    "slates": OF_SLATES,
    "loggers": {
        "policies": "uniform",
        "estimators": OF_LOGGERS,
        "category": "kind",
        "model_error": 0.1,
    },
    "continuous": {"policies": "constant,action=0.5", "continuous": (0, 1)},
    "estimators": {"policies": ["linucb", "uniform"], "estimators": OF_SINGLE_ACTIONS, "delay": 7},
    "completed": {"policies": "linucb", "learn_from": "completed", "delay": 7},
    "table": {"policies": ["linucb", "uniform"], "estimators": "exact", **TABLE},
    "judged": {"policies": "uniform", **JUDGED},
    "exposure": {"policies": "linucb", "grid": {"alpha": [1]}, "versus": "gini", "judge": 0},
}
CASES |= {spec: {"policies": spec} for spec in [*EVERY_LEARNER, *VARIANTS]}
CASES |= {spec: {"policies": spec, **PAIRS} for spec in DUELING}


def stored_keys(case, folder):
    """The lines of one case. A learner's are its state and the probes that watch it."""
    log, tables = rich_log(100, spec=case)
    log = log.with_columns(expected_rewards=[0.0, 0.5, 1.0], cluster=pl.col("user") % 2)
    if case == "slates":
        log, tables = SlateWorld(items=3, slots=2, skew=0).log(50, 0), {}
    elif case == "loggers":
        log = two_loggers(0.5, 0, 50).with_columns(
            logging_probs=LOGGERS[[0] * 50 + [1] * 50], kind="action"
        )
        tables = {}
    elif case == "continuous":
        log, tables = curved_log(100, 0), {}
    elif case == "table":
        log, tables = random_table(100), {}
    elif case == "judged":
        log, tables = judged_log(400), {}
    elif case in DUELING:
        log, tables = random_pairs(100), {}
    options = {"estimators": "ips"} | CASES[case] | tables
    start = nbreplay.sweep if "grid" in options else nbreplay.evaluate
    with stopping_at_checkpoints(), suppress(Stopped):
        start(log, **options, checkpoint=folder, checkpoint_every=0)
    (file,) = folder.glob("*.safetensors")
    others = {"estimators": "", "completed": ("0/run/", "0/ledger/curves", "0/piece/curves")}
    others["slates"] = (
        "0/ledger/further[(1, 0)]",
        "0/ledger/log[].metrics",
        "0/ledger/log[].ratios",
    )
    others |= dict.fromkeys(
        ("loggers", "continuous", "table", "judged"), ("0/ledger/tallies", "0/ledger/further")
    )
    wanted = others.get(case, "0/run/")
    return {f"{case} {key}" for key in load_file(file) if key.startswith(wanted)}


@pytest.mark.parametrize("case", CASES)
def test_the_stored_keys_are_the_pinned_ones(case, tmp_path):
    lines = (ROOT / "tests/state_keys.txt").read_text().splitlines()
    pinned = {line for line in lines if line.startswith(f"{case} ")}
    assert pinned, "add the keys of a new learner to state_keys.txt"
    assert stored_keys(case, tmp_path) == pinned


if __name__ == "__main__":
    for each in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            print("\n".join(sorted(stored_keys(each, Path(scratch)))))
