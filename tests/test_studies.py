"""Quick, seeded slices of the studies in benchmarks/."""

import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from benchmarks import accuracy, intervals, open_bandit, rankings, settings
from examples import hillstrom
from tests.environment import ROOT
from tests.helpers import shared


@pytest.mark.slow
@pytest.mark.parametrize("case", intervals.CASES)
def test_default_intervals_cover_or_warn(case):
    found, world = intervals.study(case, 60), intervals.CASES[case]
    if world is intervals.wild_money:
        assert found["dr"][0] < 0.9
        assert found["dr missed, unwarned"][0] == 0
        return
    assert min(found[name][0] for name in ("dr", "snips", "ips", "replay", "difference")) >= 0.88
    if world is intervals.common_clicks:
        assert found["snips"][1] < 1.15 * found["normal"][1]
    elif world in (intervals.rare_clicks, intervals.repeated_users):
        assert found["normal"][0] < 0.8


@pytest.mark.slow
def test_dr_survives_a_wrong_model_or_wrong_propensities():
    world = accuracy.World(
        pl.read_csv(shared("data/classification/magic.csv.gz"), infer_schema_length=None)
    )
    for case, errors in accuracy.robustness(world, 30).items():
        assert (abs(errors.mean()) < 3 * errors.std() / 30**0.5) == case.endswith("dr"), case


@pytest.mark.slow
def test_the_random_log_foretells_what_thompson_sampling_earned():
    found = open_bandit.experiment(shared("data/obd"), "men")
    earned = found["its own log"].value
    assert earned == 0.0069
    assert all(found[name].low < earned < found[name].high for name in ("dr", "snips", "ips"))


@pytest.mark.slow
def test_on_hillstroms_data_no_learner_is_shown_to_beat_mailing_everyone():
    result = hillstrom.study(shared("data/hillstrom/hillstrom.csv.gz"), cost=0.5)
    assert result.log.rows == pytest.approx(32_000, rel=0.02)
    assert hillstrom.answer(result).count("cannot be told from") == 3


@pytest.mark.slow
def test_knowing_the_setting_pays(tmp_path):
    with_graph, without = settings.feedback_graph(tmp_path / "log", 0, "linucb").values()
    assert with_graph < 0.8 * without
    by_graph, flattened = settings.graph_search(tmp_path / "log", 0).values()
    assert by_graph < 0.8 * flattened


@pytest.mark.slow
@pytest.mark.parametrize("name", ["position bias, top 4 of 30", "cascade, near"])
def test_slate_intervals_cover_or_warn(name):
    case = rankings.CASES[name]
    case = replace(case, estimators=case.estimators[:4])
    found = rankings.trials(case, range(20), impressions=4000)
    covered = dict(zip(case.estimators, np.mean([e.covered for e in found], axis=0), strict=True))
    warned, widths = np.mean([e.warned for e in found]), np.mean([e.widths for e in found], axis=0)
    if "pbm" in covered:
        assert (covered["pbm"] >= 0.85, warned <= 0.1, widths[0] < 0.65 * widths[1]) == (True,) * 3
    else:
        assert (covered["iips"] < 0.5, warned >= 0.8, covered["sn-rips"] >= 0.85) == (True,) * 3


@pytest.mark.slow
def test_the_example_loop_earns_more_and_knows_how_much(tmp_path):
    command = [sys.executable, ROOT / "examples/closed-loop/loop.py", tmp_path / "loop"]
    printed = subprocess.check_output(command, text=True)
    earned = [float(each) for each in re.findall(r"rate was (0\.\d+)", printed)]
    promised = re.findall(r"earn (\S+) to (\S+)\. The gate says: pass", printed)
    assert earned[0] + 0.1 < earned[1] < earned[3]
    for (low, high), value in zip(promised, earned[1:], strict=True):
        assert float(low) < value < float(high)
