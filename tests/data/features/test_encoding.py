import numpy as np
import polars as pl
import pytest

import nbreplay
from nbreplay.data.features.encoding import HASH_WIDTH, Encoder
from nbreplay.policies.protocol import Rounds
from tests.helpers import Bench, log_l, one


def test_numbers_are_scaled_and_categories_one_hot():
    frame = log_l(user_age=[10, 10, 30, 30], user_city=["b", "a", "b", "b"], new=[True, False] * 2)
    context = Bench(frame, "uniform", features=["USER_*", "new"]).rows.context
    assert context.tolist() == [
        [-1, 0, 1, 1, 1],
        [-1, 1, 0, 0, 1],
        [1, 0, 1, 1, 1],
        [1, 0, 1, 0, 1],
    ]


def test_a_context_column_is_taken_as_it_is():
    assert Bench(log_l(context=[[5.0, 7.0]] * 4), "uniform").rows.context[0].tolist() == [5, 7]


def test_many_strings_are_hashed_evenly_and_wherever_they_stand():
    frame = pl.DataFrame({"query": [f"query {number}" for number in range(6400)]})
    encoder = Encoder.fit(frame, ["query"], constant=False)
    encoded = encoder(frame)
    assert encoded.shape == (6400, HASH_WIDTH)
    assert (encoded.sum(axis=1) == 1).all()
    assert encoded.sum(axis=0).min() > 50
    np.testing.assert_array_equal(encoder(frame[1000:1010]), encoded[1000:1010])


def test_features_are_never_guessed():
    with pytest.raises(nbreplay.InputError, match=r"needs features.*'age', 'spend'"):
        one(log_l(age=[1, 2, 3, 4], spend=[0, 0, 1, 1]), "linucb")
    assert one(log_l(), "linucb", features=["none"]).parameters["model"] == "per-arm"


def test_an_outcome_cannot_be_a_feature():
    with pytest.raises(nbreplay.InputError, match="not known when a policy chooses"):
        one(log_l(), "linucb", features=["reward"])
    assert Bench(log_l(age=[1, 2, 3, 4]), "uniform", features=["*"]).log.layout.features == ("age",)


def test_arm_features_follow_the_candidates():
    frame = log_l(
        candidates=[[1, 0], [1], [0, 1], [1]],
        arm_features=[[[0.1], [0.2]], [[0.3]], [[0.4], [0.5]], [[0.6]]],
    )
    items = pl.DataFrame({"action": [1, 0], "price": [30, 10]})
    rounds = Rounds._of(Bench(frame, "uniform", items=items).rows)
    assert rounds.arm_features[rounds.offered].tolist() == [
        *([0.1, 1], [0.2, -1], [0.3, 1], [0.4, -1], [0.5, 1], [0.6, 1])
    ]
