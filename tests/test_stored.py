"""A baseline and a checkpoint of format 1. The stored log, run and policy are opened beside their
own tests. None of these files is ever written again."""

import json
import shutil

import pytest

import nbreplay
from nbreplay.replay.engine import Engine
from tests.helpers import ROOT

STORED = ROOT / "tests/data/stored"


def numbers(estimate):
    return {name: value for name, value in vars(estimate).items() if value is not None}


def test_a_baseline_of_format_1_still_judges(tmp_path):
    folder = shutil.copytree(STORED / "baseline-format-1", tmp_path / "gate")
    same, worse = nbreplay.check(folder / "nbreplay.toml").checks
    assert (same.verdict, same.changed) == ("pass", 0)
    assert (worse.verdict, worse.baseline_value) == ("fail", pytest.approx(same.value, rel=1e-5))


def test_a_checkpoint_of_format_1_is_resumed(tmp_path, monkeypatch):
    shutil.unpack_archive(STORED / "checkpoint-format-1.tar.xz", tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    call, played, own = json.loads((tmp_path / "call.json").read_text()), [], Engine.play
    whole = nbreplay.evaluate(**call)
    monkeypatch.setattr(Engine, "play", lambda e, s, w: played.extend(s.batch.row) or own(e, s, w))
    resumed = nbreplay.evaluate(**call, out="run", resume=True)
    assert played == list(range(192, 300))
    assert nbreplay.query("run", "SELECT count(*) FROM trace").item() == 300 * len(call["policies"])
    for found, expected in zip(resumed.results, whole.results, strict=True):
        assert found.accepted == pytest.approx(expected.accepted, abs=5)
        if "neural" not in found.policy:  # Another CPU's rounding may change a network's path.
            for name, estimate in expected.estimates.items():
                assert numbers(found.estimates[name]) == pytest.approx(numbers(estimate), rel=1e-6)
            assert found.diagnostics == pytest.approx(expected.diagnostics)
