import json

import numpy as np
import polars as pl
import pytest
from scipy import integrate

from benchmarks import monitoring
from nbreplay.estimators.design.sequences import RunningMean, boundary
from tests.helpers import shared


@pytest.mark.golden
def test_the_boundary_is_the_golden_one():
    log = pl.read_parquet(shared("golden/beyond/loggers.parquet"))
    expected = json.loads(shared("golden/beyond/expected.json").read_text())["loggers.parquet"]
    weight = (
        np.array([shares[a] for shares, a in log["target_probs", "action"].rows()])
        / log["propensity"].to_numpy()
    )
    lows = []
    for scores in (weight * log["reward"].to_numpy(), weight * (1 - log["reward"].to_numpy())):
        mean = RunningMean()
        for score in scores:
            mean.centre = (0.5 + mean.total) / (mean.count + 1)
            mean.add(np.array([score]))
        lows.append(mean.mean - mean.reach(1, 0.025))
    assert [lows[0], 1 - lows[1]] == pytest.approx(expected["peer"]["ips_confidence_sequence"])


@pytest.mark.parametrize(("squares", "tuning"), [(0, 1), (3, 1), (200, 20)])
def test_at_the_boundary_the_mixture_of_bets_has_won_one_over_the_tail(squares, tuning):
    def mixture(reach, squares):
        def bet(size):
            return np.exp(size * reach + (squares + tuning) * (size + np.log1p(-size))) / (1 - size)

        return integrate.quad(bet, 0, 1)[0]

    assert mixture(boundary(squares, tuning, 0.025), squares) / mixture(0, 0) == pytest.approx(40)


def test_the_boundary_keeps_its_digits_after_billions_of_rows():
    expected = np.sqrt(1e10 * (np.log(1e10 / 1e9) + 2 * np.log(1 / 0.05)))
    assert boundary(9e9, 1e9, 0.025) == pytest.approx(expected, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(("rate", "rows"), monitoring.CASES)
def test_sequences_hold_at_all_looks_where_normal_intervals_do_not(rate, rows):
    found = [monitoring.by_sums(rate, rows, True, seed) for seed in range(60)]
    missed, normal, widths = np.moveaxis(found, 1, 0)
    assert missed.mean() <= 0.05
    assert normal.mean() > 0.2
    assert np.median(widths, axis=0).max() < 2.05


@pytest.mark.slow
def test_the_whole_monitor_follows_a_learning_logger_in_a_drifting_world():
    missed, _, widths = np.moveaxis(
        [monitoring.by_monitor(0.3, 5000, 12, s) for s in range(3)], 1, 0
    )
    assert not missed.any()
    assert 1.3 < widths.min() <= widths.max() < 2.2
