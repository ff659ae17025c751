import itertools

import numpy as np
import pytest

import nbreplay
from benchmarks.catalogue import POLICY, Catalogue
from nbreplay.estimators.accumulators.sums import Sums
from nbreplay.estimators.shrunk import cross_validated_loss
from tests.helpers import one, text_of


def test_the_loss_is_the_mean_over_all_splits_less_a_constant():
    """The candidate gets the share var(V) / (var(V) + var(U)) of the rows, and U the others."""
    rng = np.random.default_rng(0)
    rows, unbiased = 400, 3 * rng.normal(size=400)
    found = []
    for scale, shift in itertools.product((0.3, 0.8), (0, 0.2)):
        own, sums = scale * unbiased + rng.normal(size=rows) + shift, Sums(3)
        sums.add(None, own, unbiased - own, np.ones(rows))
        share = round(rows * own.var() / (own.var() + unbiased.var()))
        orders = rng.permuted(np.tile(np.arange(rows), (10_000, 1)), axis=1)
        gaps = own[orders[:, :share]].mean(axis=1) - unbiased[orders[:, share:]].mean(axis=1)
        found.append(np.square(gaps).mean() - cross_validated_loss(sums))
    assert found == pytest.approx([2 * unbiased.var() / rows] * 4, rel=0.06)


@pytest.mark.parametrize("seed", range(3))
def test_auto_names_its_choice_and_has_that_value_in_the_interval_of_dr(seed):
    log = Catalogue(actions=30, categories=3).log(1500, seed)
    result = nbreplay.evaluate(log, POLICY, estimators=["auto", "dr"])
    (found,) = result.results
    choice, dr = found.choices["auto"], found.estimates["dr"]
    assert f"auto chose {choice}" in text_of(result)
    assert found.headline.value == pytest.approx(one(log, POLICY, estimators=choice).headline.value)
    assert found.headline.low <= dr.low + 1e-12 < dr.high <= found.headline.high + 2e-12


def test_auto_keeps_the_weights_where_the_model_is_wrong():
    world = Catalogue(actions=4, categories=2)
    log = world.log(20_000, 0).with_columns(wrong=[1.0] * 4)
    found = one(log, POLICY, estimators=["auto"], reward_model="column:wrong")
    assert found.headline.value == pytest.approx(world.truth, abs=0.02)
