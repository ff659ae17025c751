"""The pieces of learning, each against a plain computation."""

import itertools
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import nbreplay
from nbreplay.learning import objectives
from nbreplay.learning.gradients import first_weights, forward
from nbreplay.learning.objectives import Constants
from nbreplay.learning.selection import Judge
from nbreplay.learning.tree import LEAF_ROWS
from nbreplay.learning.tree_features import _round_cuts
from nbreplay.policies.learned.towers import Inputs

STEP = 1e-6


@pytest.mark.parametrize("is_network", [False, True])
@pytest.mark.parametrize(("actions", "arms", "items"), [(4, 0, 0), (4, 2, 3), (300, 2, 3)])
def test_a_models_slopes_are_its_finite_differences(is_network, actions, arms, items):
    rng = np.random.default_rng(0)
    blank = first_weights({"context": 3, "items": items, "arms": arms}, actions, is_network, rng)
    w = {name: rng.normal(0, 0.3, each.shape) for name, each in blank.items()}
    candidates = np.array([rng.permutation(actions)[:3] for _ in range(6)])
    candidates[0, 2] = -1
    features = rng.normal(size=(6, 3, arms)), rng.normal(size=(actions, items))
    inputs = Inputs(rng.normal(size=(6, 3)), candidates, *features)
    in_scores = rng.normal(size=(6, 3)) * (candidates >= 0)
    slopes = {name: np.full(each.shape, np.nan) for name, each in w.items()}
    forward(w, inputs)[1](in_scores, slopes)
    for name, values in w.items():
        direction = rng.normal(size=values.shape)
        up, down = (forward(w | {name: values + s * direction}, inputs)[0] for s in (STEP, -STEP))
        expected = np.sum((up - down) * in_scores) / (2 * STEP)
        assert np.sum(slopes[name] * direction) == pytest.approx(expected, rel=1e-4), name


@pytest.mark.parametrize("name", ["likelihood", "ips", "doubly_robust", "smoothing"])
def test_an_objective_is_its_formula_and_has_its_slopes(name):
    rng, offered = np.random.default_rng(0), np.ones((5, 3), bool)
    reward, propensity, gains = rng.random(5), rng.uniform(0.1, 1, 5), rng.normal(size=(5, 3))
    logged = np.arange(5), rng.integers(3, size=5)
    rows = SimpleNamespace(offered=offered, supported=offered, at_logged=logged, gross=reward)
    rows.reward, rows.propensity, rows.dr_scores = reward, propensity, lambda: gains
    scores = rng.normal(size=(5, 1 if name == "likelihood" else 3))

    def objective(scores):
        return getattr(objectives, name)(scores, rows, Constants(0.4, 100))

    values, slopes = objective(scores)
    if name == "likelihood":
        chance = 1 / (1 + np.exp(-scores[:, 0]))
        expected = reward * np.log(chance) + (1 - reward) * np.log(1 - chance)
    else:
        shares = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
        weight = shares[logged] / propensity
        expected = {
            "ips": weight * (reward - 0.4),
            "doubly_robust": (shares * gains).sum(axis=1),
            "smoothing": np.log(1 + 0.1 * weight * reward) / 0.1,
        }[name]
    np.testing.assert_allclose(values, expected)
    direction = rng.normal(size=scores.shape)
    up, down = (objective(scores + step * direction)[0] for step in (STEP, -STEP))
    np.testing.assert_allclose((slopes * direction).sum(axis=1), (up - down) / (2 * STEP), 1e-5)


def best_total(context, scores, depth):
    """Over every tree, by trying them all."""
    best = scores.sum(axis=0).max()
    for column, cut in itertools.product(range(context.shape[1]), range(3 * (depth > 0))):
        left = context[:, column] <= cut
        if min(left.sum(), (~left).sum()) >= LEAF_ROWS:
            sides = (best_total(context[side], scores[side], depth - 1) for side in (left, ~left))
            best = max(best, sum(sides))
    return best


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("depth", [1, 2])
def test_the_tree_is_the_best_of_all_trees(tmp_path, depth, seed):
    """With predictions of 0, the DR scores are those of IPS. The last rows are held out."""
    rng = np.random.default_rng(seed)
    context, action = rng.integers(4, size=(4000, 3)), rng.integers(3, size=4000)
    reward = rng.random(4000).round(3)
    reward[:2] = 0, 1
    features = {f"x{at}": context[:, at].astype(float) for at in range(3)}
    log = pl.DataFrame(features | {"action": action, "reward": reward, "timestamp": range(4000)})
    log = log.with_columns(propensity=1 / 3, zeros=[0.0] * 3)
    options = {"features": list(features), "reward_model": "column:zeros", "holdout_by": "time"}
    found = nbreplay.learn(log, tmp_path / "tree", learners="tree", depth=depth, **options)
    rows = found.training_rows
    scores = (3 * reward[:, None] * np.eye(3)[action])[:rows]
    chosen = [each.action for each in nbreplay.load_policy(found.file).act_many(log.head(rows))]
    expected = best_total(context[:rows], scores, depth)
    assert scores[np.arange(rows), chosen].sum() == pytest.approx(expected)


def test_cuts_are_short_numbers_between_the_values():
    assert _round_cuts(np.array([18.0, 25, 25, 61])) == [20, 40]
    assert _round_cuts(np.ones(9)) == []
    assert len(_round_cuts(np.random.default_rng(0).normal(size=5000))) == 15


def test_validation_values_a_policy_with_its_floor():
    class Rows(SimpleNamespace):
        def __len__(self):
            return 1

    judge = Judge.__new__(Judge)
    inputs = Inputs(np.ones((1, 1)), np.array([[0, 1]]), np.zeros((1, 2, 0)), np.zeros((2, 0)))
    judge._rows = Rows(inputs=inputs, offered=np.ones((1, 2), bool), slot=np.zeros(1, int))
    judge._floor, policy = 0.2, SimpleNamespace(values=lambda inputs: np.array([[2.0, 1.0]]))
    found = judge.by_row(SimpleNamespace(policy=policy, sparse=None), np.array([[10.0, 20.0]]))
    assert found == pytest.approx([0.9 * 10 + 0.1 * 20])
