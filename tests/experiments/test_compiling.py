"""Compiling ahead of time, and the notice of a run that has to compile."""

import os
import subprocess
import sys

import pytest

import nbreplay
from tests.helpers import cli, refusal

LOGGING = "import logging, nbreplay; logging.basicConfig(level='INFO', format='%(message)s')\n"
FIRST_RUN = """
log = nbreplay.simulate("nonlinear", "log.parquet", rows=20_000).path
nbreplay.evaluate(log, ["linucb", "lints", "epsilon-greedy"], save_policy="policy")
nbreplay.load_policy("policy", "linucb").act([1.0] * 20)
"""


@pytest.mark.slow
def test_after_compiling_a_first_run_compiles_nothing(tmp_path):
    def notices(code):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-c", LOGGING + code]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stderr.count("Compiling for this machine")

    # epsilon-greedy makes the same kind of choice as linucb, and so shares its kernel.
    assert notices("nbreplay.precompile(['linucb', 'lints'])") == 1
    assert notices(FIRST_RUN) == 0


def test_it_names_what_it_compiled_and_refuses_what_it_cannot():
    assert nbreplay.precompile(["uniform", "ucb1"]) == ["uniform", "ucb1"]
    assert cli("compile", "-p", "uniform").stdout == "Compiled uniform.\n"
    assert "--dry-run" in refusal("compile", "-p", "column,name=mine")
