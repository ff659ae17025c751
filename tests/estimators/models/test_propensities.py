import numpy as np
import polars as pl
import pytest

import nbreplay
from tests.helpers import log_l, one, values, warned

ZERO = "constant,action=0"


def confounded(favour, rows=20_000):
    """Action 0 is worth 0.5, pays where x is high, and is logged with probability favour(x)."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, rows)
    zero = rng.random(rows) < favour(x)
    return pl.DataFrame(
        {"action": 1 - zero, "reward": rng.random(rows) < 0.5 + zero * x / 5, "x": x}
    )


def test_estimates_undo_a_logger_that_even_frequencies_hide():
    log = confounded(lambda x: 1 / (1 + np.exp(-1.2 * x)))
    assert values(one(log, ZERO, logging="uniform"))["snips"] > 0.6
    found = nbreplay.evaluate(log, [ZERO, "logged"], logging="estimate", features=["x"])
    assert list(values(found.results[0]).values()) == pytest.approx([0.5] * 5, abs=0.035)
    assert found.log.calibration.passed
    assert all(warned(result, "propensities are estimated") for result in found.results)


def test_a_model_that_misses_the_logger_fails_calibration():
    log = confounded(lambda x: np.where(x > 1, 0.9, np.where(x > -1, 0.1, 0.3)))
    found = nbreplay.evaluate(log, ZERO, logging="estimate", features=["x"])
    assert not found.log.calibration.passed
    assert warned(found.results[0], "FAILED")


def test_a_deterministic_logger_is_found_to_give_no_support():
    result = one(confounded(lambda x: x > 0), ZERO, logging="estimate", features=["x"])
    assert result.estimator is None
    assert result.unsupported == pytest.approx(0.5, abs=0.05)


def test_candidates_and_arm_features_are_used():
    rng, n = np.random.default_rng(0), 8000
    offers, price = rng.random((n, 9)).argsort()[:, :3], rng.uniform(-1, 1, (n, 3))
    played = (1.5 * price + rng.gumbel(size=(n, 3))).argmax(axis=1)
    at = np.arange(n), played
    columns = {
        "candidates": offers,
        "arm_features": price[..., None],
        "action": offers[at],
        "reward": price[at],
    }
    assert price[at].mean() > 0.25
    assert values(one(pl.DataFrame(columns), "uniform", logging="estimate"))[
        "snips"
    ] == pytest.approx(0, abs=0.03)


def test_it_needs_features():
    with pytest.raises(nbreplay.InputError, match="needs features"):
        one(log_l(), ZERO, logging="estimate")
    assert one(log_l(), ZERO, logging="estimate", features=[]).warnings
