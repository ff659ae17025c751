import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.stats import binom

from nbreplay.estimators.intervals import Range, RunEstimate, combine, padded
from tests.helpers import one


def test_default_intervals_follow_their_formulas():
    rng, n, z = np.random.default_rng(0), 500, 1.96
    p, pi = rng.uniform(0.2, 0.8, n), rng.uniform(0.1, 0.9, n)
    action, reward, q = rng.integers(2, size=n), rng.random(n) < 0.3, rng.random((n, 2))
    columns = {"action": action, "reward": reward, "propensity": p, "q": q, "pi": np.c_[1 - pi, pi]}
    found = one(pl.DataFrame(columns), "column,name=pi", reward_model="column:q")
    w = np.where(action, pi, 1 - pi) / p
    dr = (columns["pi"] * q).sum(axis=1) + w * (reward - q[np.arange(n), action])
    snips, replay, t = w @ reward / w.sum(), found.estimates["replay"].value, found.accepted
    for name, (value, error, h) in {
        "ips": (
            (w * reward).mean(),
            (w * reward).std() / n**0.5,
            (w**3).sum() / (n * (w**2).sum()),
        ),
        "dr": (dr.mean(), dr.std() / n**0.5, (w**2).sum() / (n * w.sum())),
        "snips": (
            snips,
            np.linalg.norm(w * (reward - snips)) / w.sum(),
            (w**2).sum() / w.sum() ** 2,
        ),
        "replay": (replay, (replay * (1 - replay) / t) ** 0.5, 1 / t),
    }.items():
        below, above = (
            z * z * b / 2 + np.hypot(z * error, z * z * b / 2) for b in (value * h, (1 - value) * h)
        )
        estimate = found.estimates[name]
        assert (estimate.low, estimate.high) == pytest.approx((value - below, value + above))
    assert found.estimates["dm"].low is None


def test_no_clicks_is_no_proof_of_zero():
    log = pl.DataFrame({"action": [0, 1] * 100, "reward": 0, "propensity": 0.5})
    for name, estimate in one(log, "constant,action=0").estimates.items():
        assert name == "dm" or estimate.high == pytest.approx(-np.log(0.07) / 100)


@pytest.mark.parametrize("role", ["user", "impression"])
def test_repeating_each_row_adds_no_precision(role):
    rng = np.random.default_rng(0)
    base = pl.DataFrame(
        {"action": rng.integers(2, size=800), "reward": rng.random(800), "propensity": 0.5}
    )
    copies = base.with_row_index(role)[np.repeat(np.arange(800), 25)]
    once, grouped, naive = (
        one(log, "constant,action=0") for log in (base, copies, copies.drop(role))
    )
    for name in ("replay", "ips", "snips", "dr"):
        widths = [r.estimates[name].high - r.estimates[name].low for r in (once, grouped, naive)]
        assert widths[1] == pytest.approx(widths[0], rel=0.12)
        assert widths[2] < widths[0] / 4


def test_repeats_add_the_spread_between_runs():
    runs = [RunEstimate(value, 0.03, 0.04) for value in (0.4, 0.5, 0.6)]
    between = stats.t.ppf(0.975, 2) * 0.1 / 3**0.5
    found = combine(runs, Range(0, 1))
    assert (found.low, found.high) == pytest.approx(
        (0.5 - np.hypot(0.03, between), 0.5 + np.hypot(0.04, between))
    )


def test_rare_clicks_are_covered_at_every_rate():
    """Among 1,000 rows, by the binomial distribution itself."""
    rows, clicks = 1000, np.arange(60)
    runs = [
        padded(k / rows, np.sqrt(k * (1 - k / rows)) / rows, 1 / rows, Range(0, 1)) for k in clicks
    ]
    low, high = np.array([(e.value - e.below, e.value + e.above) for e in runs]).T
    rates = np.linspace(0.0001, 0.02, 2000)[:, None]
    covered = (binom.pmf(clicks, rows, rates) * ((low <= rates) & (rates <= high))).sum(axis=1)
    assert covered.min() > 0.92
    assert covered.mean() > 0.95
    assert high[0] == pytest.approx(-np.log(0.07) / rows)
