"""Plain functions and fitted scikit-learn models as fixed policies."""

import functools

import numpy as np
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import nbreplay

ROWS, ITEMS = 900, pl.DataFrame({"item": ["bag", "hat", "shoes"], "price": [30, 5, 80]})
OPTIONS = {"map": {"action": "item"}, "logging": "uniform", "estimators": "snips"}


@pytest.fixture
def log():
    """The young click on shoes, and the others on bags."""
    rng = np.random.default_rng(0)
    log = pl.DataFrame({"age": rng.choice([20, 60], ROWS), "item": rng.choice(ITEMS["item"], ROWS)})
    best = pl.when(pl.col("age") < 40).then(pl.lit("shoes")).otherwise(pl.lit("bag"))
    return log.with_columns(reward=(pl.col("item") == best).cast(int), best=best)


def value(log, policy, **options):
    return nbreplay.evaluate(log, policy, **OPTIONS, **options).results[0].headline.value


def by_age(frame, limit=40):
    return frame["candidate"] == np.where(frame["age"] < limit, "shoes", "bag")


def test_a_function_is_valued_as_the_class_that_does_the_same(log):
    class Ranker:
        columns = ("age",)
        score = staticmethod(by_age)

    policies = {
        "class": Ranker,
        "function": by_age,
        "partial": functools.partial(by_age, limit=30),
        "frame": lambda frame: frame.select(pl.col("candidate") == pl.col("best")),
        "expression": lambda frame: pl.col("candidate") == pl.col("best"),
    }
    found = nbreplay.evaluate(log, policies, **OPTIONS)
    assert [each.headline.value for each in found.results] == [1] * 5
    assert {each.verdict for each in found.comparisons} == {"same"}
    assert nbreplay.evaluate(log, by_age, **OPTIONS).results[0].policy == "by_age"


def test_a_function_sees_what_is_known_before_the_choice_and_nothing_else(log):
    seen = []
    log = log.with_columns(
        candidates=["bag", "hat", "shoes"],
        expected_rewards=[0.1, 0.2, 0.3],
        revenue=pl.col("reward") * 2,
        price=-1,
    )
    value(log, lambda f: seen.append(f) or f["price"], items=ITEMS, metrics="revenue")
    assert sorted(seen[-1].columns) == ["age", "best", "candidate", "price"]
    assert seen[-1]["price"].head(3).to_list() == [30, 5, 80]


def test_a_function_can_be_the_reference_be_softened_and_go_to_workers(log):
    found = nbreplay.evaluate(log, ["uniform", by_age], against=by_age, jobs=2, **OPTIONS)
    assert [(c.against, c.verdict) for c in found.comparisons] == [("by_age", "worse")]
    assert value(log, by_age, temperature=1) == pytest.approx(np.e / (np.e + 2), abs=0.04)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda frame: None, "returned nothing"),
        (lambda frame: [1, 2], "returned 2 scores for"),
        (lambda frame: frame["reward"], "reward"),
    ],
)
def test_a_faulty_function_is_named(log, function, message):
    with pytest.raises(nbreplay.InputError, match=f"policy 'mine'.*{message}"):
        value(log, {"mine": function})


def with_one_hot(column, model):
    encoder = make_column_transformer((OneHotEncoder(), [column]), remainder="passthrough")
    return make_pipeline(encoder, model)


@pytest.mark.parametrize("column", ["item", "candidate"])
@pytest.mark.parametrize("kind", [DecisionTreeClassifier, DecisionTreeRegressor])
def test_a_model_of_the_reward_is_asked_about_each_candidate(log, column, kind):
    model = with_one_hot(column, kind()).fit(log.select("age", **{column: "item"}), log["reward"])
    assert value(log, model) == 1


@pytest.mark.parametrize("kind", [LogisticRegression, LinearSVC, LinearRegression])
def test_a_model_may_know_an_action_by_its_item_row(log, kind):
    model = kind().fit(ITEMS.select("price"), [0, 0, 1])
    assert value(log, model, items=ITEMS) == value(log, "constant,action=shoes")


@pytest.mark.parametrize("kind", [LogisticRegression, LinearSVC])
def test_a_classifier_of_actions_plays_its_class(log, kind):
    assert value(log, kind().fit(log.select("age"), log["best"])) == 1


def test_a_model_that_cannot_choose_is_refused(log):
    ages, numbered = log.select("age"), log.with_columns(pl.col("item").rank("dense") - 1)
    cases = [
        (log, LinearRegression(), "not fitted"),
        (log, LinearRegression().fit(ages.to_numpy(), log["reward"]), "have no names"),
        (log, LinearRegression().fit(ages, log["reward"]), "cannot tell candidates apart"),
        (numbered, LogisticRegression().fit(ages, log["reward"]), "cannot tell candidates apart"),
        (numbered, LogisticRegression().fit(numbered["age", "item"], log["best"]), "not rewards"),
        (log, LinearRegression().fit(log.select("reward", candidate=1), ages), "not known when"),
    ]
    for table, model, message in cases:
        with pytest.raises(nbreplay.InputError, match=message):
            value(table, model)
