import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import nbreplay
from nbreplay.policies.saved import read_policies
from nbreplay.policies.serving.requests import RequestReader
from tests.environment import ROOT
from tests.helpers import EVERY_LEARNER, Bench, as_clicks, one, random_log, refusal, rich_log

KINDS = ["linucb", "lints,v=3", "lints,v=3,model=hybrid", "softmax,temperature=1", "bernoulli-ts"]
"""One of each kind of choice."""
CONTEXT = [0.3, -0.2, 0.1, 0.0]


def click_log(rows=60):
    return as_clicks(random_log(rows, actions=4))


@pytest.fixture
def served(tmp_path):
    def load(spec="linucb", **options):
        one(click_log(), spec, learn_from="all", estimators="ips", save_policy=tmp_path / "policy")
        return nbreplay.load_policy(tmp_path / "policy", **options)

    return load


@pytest.mark.slow
@pytest.mark.parametrize("spec", KINDS)
def test_the_floor_is_mixed_in_alike_in_serving_and_in_judging(served, spec):
    plain, mixed = (served(spec, floor=floor).act(CONTEXT, request_id=1) for floor in (0, 0.2))
    expected = {action: 0.8 * share + 0.05 for action, share in plain.probabilities.items()}
    assert mixed.probabilities == pytest.approx(expected)
    assert mixed.propensity == mixed.probabilities[mixed.action]
    options = {"holdout": 0.5, "estimators": "ips"}
    none, some, whole = (
        one(click_log(200), spec, floor=floor, **options).headline.value for floor in (0, 0.2, 1)
    )
    assert some == pytest.approx(0.8 * none + 0.2 * whole)
    assert whole == pytest.approx(one(click_log(200), "uniform", **options).headline.value)


def test_a_floor_needs_a_policy_that_could_be_served(save):
    assert "--floor" in refusal("evaluate", save(click_log()), "-p", "uniform", "--floor", 0.1)


@pytest.mark.slow
@pytest.mark.parametrize("floor", [0, 0.3])
@pytest.mark.parametrize("spec", KINDS)
def test_slates_come_as_often_as_their_probabilities_say(served, spec, floor):
    slates = served(spec, floor=floor, seed=0).act_many([CONTEXT] * 3000, slots=3)
    assert all(len(set(each.actions)) == 3 for each in slates)
    for slot in range(3):
        stated = np.mean([list(each.probabilities[slot].values()) for each in slates], axis=0)
        seen = np.bincount([each.actions[slot] for each in slates], minlength=4) / 3000
        np.testing.assert_allclose(seen, stated, atol=0.03)
    # The inverse of a right propensity has a mean of 1 for each slate that is possible.
    ((commonest, _),) = Counter(tuple(each.actions) for each in slates).most_common(1)
    inverse = [1 / e.prefix_propensities[-1] for e in slates if tuple(e.actions) == commonest]
    assert sum(inverse) / 3000 == pytest.approx(1, abs=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("spec", KINDS)
def test_a_lower_slot_is_judged_as_it_is_served(served, spec, tmp_path):
    slates = served(spec, floor=0.3, seed=0).act_many([CONTEXT] * 100, slots=2)
    stated = np.mean([each.probabilities[1][2] for each in slates])
    row = np.arange(16_000)
    action, slot = (row // 2 + row % 2) % 4, row % 2
    columns = {"action": action, "reward": 2.0 * slot * (action == 2), "position": slot}
    log = pl.DataFrame(columns | {"impression": row // 2})
    log = log.with_columns(context=CONTEXT, propensity=0.25)
    options = {"load_policy": tmp_path / "policy", "frozen": True, "estimators": "ips"}
    assert one(log, spec, floor=0.3, **options).estimates["ips"].value == pytest.approx(
        stated, abs=0.015
    )


@pytest.mark.slow
@pytest.mark.parametrize("spec", EVERY_LEARNER)
def test_a_batch_gets_the_answers_of_its_single_requests(tmp_path, spec):
    log, tables = rich_log(60, spec=spec)
    one(log, spec, save_policy=tmp_path / "policy", learn_from="all", estimators="ips", **tables)
    policy = nbreplay.load_policy(tmp_path / "policy", floor=0.1)
    contexts, offers, users = log["context"].to_list()[:3], [[2, 0], None, [1]], [0, 3, "new"]
    batch = policy.act_many(contexts, candidates=offers, users=users, request_ids=[7, 8, 9])
    for at, decision in enumerate(batch):
        alone = policy.act(contexts[at], candidates=offers[at], user=users[at], request_id=7 + at)
        assert decision.action == alone.action
        assert decision.probabilities == pytest.approx(alone.probabilities, abs=1e-4)


def test_a_batch_may_be_a_list_an_array_or_a_table(served):
    policy, log = served(), click_log()
    rows = log["context"].to_list()
    forms = [np.array(rows), log, log.to_pandas(), {"context": rows}, log.to_dicts()]
    assert all(policy.act_many(form) == policy.act_many(rows) for form in forms)
    assert policy.act_many([]) == []
    with pytest.raises(nbreplay.InputError, match="request 1, counting from 0"):
        policy.act_many([CONTEXT, [1.0]])
    with pytest.raises(nbreplay.InputError, match="as many request_ids as contexts"):
        policy.act_many(rows, request_ids=[1])


def test_a_slate_is_no_longer_than_its_candidates(served):
    assert sorted(served().act(CONTEXT, candidates=[3, 1], slots=4).actions) == [1, 3]
    with pytest.raises(nbreplay.InputError, match="slots must be"):
        served().act(CONTEXT, slots=0)


def test_one_request_builds_no_data_frame(served, monkeypatch):
    policy = served()
    for kind in (pl.DataFrame, pl.Series):
        monkeypatch.setattr(kind, "__init__", None)
    monkeypatch.setattr(pl.Series, "_from_pyseries", None)
    monkeypatch.setattr(pl.DataFrame, "_from_pydf", None)
    assert policy.act({"context": CONTEXT}, candidates=[1, 2], user="u").action in (1, 2)


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """For gaps, a wild value, few and many categories, and lists of both kinds."""
    rng, file = np.random.default_rng(0), tmp_path_factory.mktemp("reader") / "policy"
    features = {
        "age": [None, 1e7, *rng.uniform(18, 80, 398)],
        "member": rng.random(400) < 0.5,
        "country": [None, "7", *rng.choice(["FR", "DE"], 398)],
        "city": [f"city {at}" for at in range(400)],
        "tags": [["a", "b"], [], ["c"], None] * 100,
        "taste": [None, *rng.normal(size=(399, 2)).tolist()],
    }
    log = random_log().drop("context").with_columns(pl.DataFrame(features))
    one(log, "linucb", features=list(features), save_policy=file)
    return RequestReader(read_policies(file)[0].codebook, False), pl.DataFrame(features).schema


NUMBER = st.floats(-1e9, 1e9)
ROW = {
    "age": st.none() | NUMBER | st.just(float("nan")),
    "member": st.none() | st.booleans(),
    "country": st.none() | st.sampled_from(["FR", "7", "07", "US", ""]),
    "city": st.none() | st.text(max_size=12),
    "tags": st.none() | st.lists(st.sampled_from("abcz"), max_size=3),
    "taste": st.none() | st.lists(NUMBER, min_size=2, max_size=2),
}


@given(row=st.fixed_dictionaries(ROW))
def test_a_request_is_encoded_as_its_row_in_a_log(reader, row):
    reader, schema = reader
    expected = reader.encode_many(pl.DataFrame([row], schema=schema))[0]
    np.testing.assert_allclose(reader.encode(row), expected, rtol=1e-12)


def draws(policy, **arguments):
    return tuple(policy.act(CONTEXT, **arguments).action for _ in range(40))


def test_draws_differ_between_restarts_and_threads_unless_they_are_asked_to_repeat(served):
    assert draws(served(floor=1)) != draws(served(floor=1))
    assert draws(served(floor=1, seed=3)) == draws(served(floor=1, seed=3))
    policy = served(floor=1)
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(draws, [policy] * 4))) == 4
    assert len({*draws(policy, request_id="a"), *draws(served(floor=1), request_id="a")}) == 1
    by_id = Counter(e.action for e in policy.act_many([CONTEXT] * 2000, request_ids=range(2000)))
    assert stats.chisquare(list(by_id.values())).pvalue > 0.001


def test_an_id_draws_anew_under_the_next_policy(served):
    first, second = (
        served(spec, floor=1).act_many([CONTEXT] * 400, request_ids=range(400))
        for spec in ("linucb", "linucb,ridge=2")
    )
    assert np.mean([a == b for a, b in zip(first, second, strict=True)]) < 0.35


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_forked_workers_draw_apart_and_as_they_report(served, tmp_path):
    served("softmax,temperature=1")
    program = (
        "import sys; from benchmarks.serving import forked_draws; "
        f"print(*forked_draws(sys.argv[1], {CONTEXT}, 2000))"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", program, tmp_path / "policy"], cwd=ROOT
    )
    fit, agreement, by_chance = map(float, printed.split())
    assert fit > 1e-6
    assert agreement == pytest.approx(by_chance, abs=0.04)


def test_a_learner_explores_by_its_floor_while_it_is_replayed():
    log = random_log(3000, actions=2).with_columns(reward=1 - pl.col("action"))
    assert Bench(log, "linucb").play().chosen[-1000:].mean() < 0.01
    assert one(log, "linucb", floor=0.4).estimates["replay"].value == pytest.approx(0.8, abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("spec", ["lints,v=3", "lints,v=3,model=hybrid"])
def test_thompson_sampling_has_the_same_odds_with_a_seed_and_without(served, spec):
    found = [
        served(spec, seed=seed).act_many([CONTEXT] * 1000, request_ids=range(1000))
        for seed in (0, None)
    ]
    seeded, unseeded = (np.array([list(e.probabilities.values()) for e in each]) for each in found)
    np.testing.assert_allclose(unseeded.mean(axis=0), seeded.mean(axis=0), atol=0.003)
    np.testing.assert_allclose(unseeded.std(axis=0), seeded.std(axis=0), rtol=0.15)
