"""A few rows with far more candidates than the rest get batches of their own."""

import numpy as np
import polars as pl
import pytest

import nbreplay
from nbreplay.data import widths
from nbreplay.data.log import Log
from nbreplay.data.schema.roles import LogOptions
from tests.helpers import EVERY_LEARNER, resumed_to_the_end, tables_of

WIDE, ROWS = (0, 97, 98, 310, 599), 600


def skewed(slots=1):
    rng = np.random.default_rng(0)
    count = np.where(np.isin(np.arange(ROWS) // slots, WIDE), 40, 3)
    place = np.arange(ROWS) % slots
    action = np.concatenate([rng.permutation(each)[:slots] for each in count[::slots]])

    def each(make):
        return [make(n).tolist() for n in count]

    columns = {"action": action, "candidates": each(np.arange), "propensity": 1 / count}
    columns |= {"context": rng.normal(size=(ROWS, 2)), "user": rng.integers(3, size=ROWS)}
    columns |= {"reward": rng.random(ROWS) < 0.3 + 0.4 * (np.array(action) == 1)}
    columns |= {"arm_features": each(lambda n: rng.normal(size=(n, 2))), "odds": each(rng.random)}
    columns |= {"logging_probs": each(lambda n: np.full(n, 1 / n)), "flat": each(np.zeros)}
    columns |= {"side_rewards": each(rng.random), "spend": rng.random(ROWS)}
    columns |= {"impression": np.arange(ROWS) // slots, "position": place} if slots > 1 else {}
    return pl.DataFrame(columns)


@pytest.fixture
def narrowed(monkeypatch):
    """From its call on, even so short a log has a usual width."""
    return lambda: monkeypatch.setattr(widths, "BATCH_CELLS", 80)


def numbers_of(found):
    if isinstance(found, dict | list):
        parts = found.values() if isinstance(found, dict) else found
        return [number for part in parts for number in numbers_of(part)]
    return [found] if isinstance(found, int | float) else []


def test_the_usual_width_is_chosen_only_where_it_saves_much():
    rows = np.zeros(1001, np.int64)
    rows[[4, 10, 1000]] = 500_000, 500_000, 1
    assert widths.usual_width(rows, slots=1) == 10
    assert widths.usual_width(rows, slots=12) == 12
    rows[1000] = 100_000
    assert widths.usual_width(rows, slots=1) == 1000


@pytest.mark.parametrize("slots", [1, 3])
def test_only_wide_impressions_are_in_wide_batches(narrowed, slots):
    narrowed()
    log = Log(skewed(slots), LogOptions())
    batches = list(log.batches(features=True, narrow=True))
    assert np.concatenate([each.row for each in batches]).tolist() == list(range(ROWS))
    for batch in batches:
        assert set(batch.count) == {batch.candidates.shape[1]} == {batch.arm_lists.shape[1]}
        assert batch.row[0] == batch.first_row[0]
    assert {each.candidates.shape[1] for each in log.batches(features=True)} == {40}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("slots", "options"),
    [
        (1, {"against": "logged", "metrics": "spend", "action_cost": {1: 0.1}}),
        (1, {"learn_from": "completed", "reward_model": "ridge", "horizon": 900}),
        (1, {"delay": 7, "logging": "estimate"}),
        (1, {"map": {"all_rewards": "odds", "logging_probs": "", "side_rewards": ""}}),
        (3, {"map": {"logging_scores": "flat"}, "estimators": ["dr", "rips", "cascade-dr"]}),
    ],
)
def test_results_are_those_of_full_width(narrowed, slots, options):
    log, policies = skewed(slots), ["lints", "column,name=odds,holds=scores", "sparse-ts"]
    if "all_rewards" in options.get("map", ()):
        log = log.drop("action", "reward", "propensity")
        policies.pop(1)
    else:
        options = {"learn_from": "accepted"} | options
    expected = nbreplay.evaluate(log, policies, **options).to_dict()
    narrowed()
    found = nbreplay.evaluate(log, policies, **options).to_dict()
    assert numbers_of(found) == pytest.approx(numbers_of(expected), rel=1e-9, abs=1e-12)


def test_a_run_holds_the_same_rows(narrowed, tmp_path):
    options = {"policies": ["uniform", "linucb"], "learn_from": "all"}
    nbreplay.evaluate(skewed(), out=tmp_path / "full", **options)
    narrowed()
    nbreplay.evaluate(skewed(), out=tmp_path / "narrow", **options)
    full, narrow = (tables_of(tmp_path / name) for name in ("full", "narrow"))
    assert narrow == full


@pytest.mark.slow
@pytest.mark.parametrize(
    "policy",
    [
        *(spec for spec in EVERY_LEARNER if "steps=" in spec and "gnn-ucb" not in spec),
        "neural-linucb,side_rewards=true,steps=2",
    ],
)
def test_a_networks_digits_do_not_depend_on_the_batches(narrowed, sizes, policy):
    log, options = skewed().head(320), {"learn_from": "all", "estimators": "ips"}
    narrowed()
    whole = nbreplay.evaluate(log, policy, **options).to_dict()
    sizes(batch=16)
    assert nbreplay.evaluate(log, policy, **options).to_dict() == whole


def test_a_run_resumes_beside_a_wide_row(narrowed, tmp_path):
    narrowed()
    options = {"policies": "linucb", "learn_from": "all"}
    resumed, stops = resumed_to_the_end(skewed(), checkpoint=tmp_path / "kept", **options)
    assert stops > 3
    assert resumed.to_dict() == nbreplay.evaluate(skewed(), **options).to_dict()


class Watching:
    widths = set()

    def start(self, setup):
        self.state = {}

    def choose(self, rounds):
        self.widths.add(rounds.candidates.shape[1])
        return nbreplay.Greedy(rounds.arm_features[..., 0])

    def learn(self, feedback):
        self.widths.add(feedback.rounds.arm_features.shape[1])


def test_a_users_learner_is_always_shown_the_full_width(narrowed):
    narrowed()
    nbreplay.evaluate(skewed(), Watching, learn_from="all")
    assert Watching.widths == {40}
