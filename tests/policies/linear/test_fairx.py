"""The fair policy, against its formulas and its limits."""

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax

import nbreplay
from tests.helpers import Bench, one, random_log

SHAPES = [{}, {"arm_dim": 2}]


@pytest.mark.parametrize("shape", SHAPES)
def test_merit_runs_from_uniform_to_lints(shape):
    log = random_log(40, **shape)
    log = pl.concat([log, *[log.tail(1)] * 4000])

    def shares(spec):
        (bench := Bench(log, spec)).teach(30)
        return bench.play(40, frozen=True).distribution.mean(axis=0), bench

    np.testing.assert_allclose(shares("fairx-lints,c=0")[0], 1 / 3)
    lints, bench = shares("lints,v=3")
    np.testing.assert_allclose(shares("fairx-lints,v=3,c=1e6")[0], lints, atol=0.03)
    merits = softmax(2 * bench.choose(40, 41).mean[0])
    np.testing.assert_allclose(shares("fairx-lints,v=0,c=2")[0], merits)
    assert lints.max() < 0.95


@pytest.mark.slow
def test_exposure_is_more_even_than_that_of_lints_and_fairness_regret_flattens(simulated, tmp_path):
    log = simulated("linear", rows=30_000, actions=5, dim=3)
    nbreplay.evaluate(log, ["fairx-lints,c=3", "lints"], out=tmp_path / "run")
    gini = dict(
        nbreplay.query(tmp_path / "run", "SELECT policy, gini FROM exposure_summary").rows()
    )
    assert gini["fairx-lints,c=3"] < gini["lints"] / 2
    found = nbreplay.sweep(
        log, "fairx-lints", {"c": [3]}, judge=0, versus="gini", plot=tmp_path / "a.svg"
    )
    figures = found.ranking[0].diagnostics
    assert figures["gini"] == pytest.approx(gini["fairx-lints,c=3"])
    assert "Gini index of exposure" in (tmp_path / "a.svg").read_text()
    early = one(pl.read_parquet(log).head(3000), "fairx-lints,c=3").diagnostics["fairness_regret"]
    assert early < figures["fairness_regret"] < 5 * early
