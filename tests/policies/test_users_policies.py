import itertools

import numpy as np
import polars as pl
import pytest

import nbreplay
from nbreplay import Greedy, Probabilities
from nbreplay.testing import check_policy
from tests.environment import ROOT
from tests.helpers import Bench, log_l, one, random_log, refusal, values

EXAMPLES = ROOT / "examples"


class Means:
    def __init__(self, epsilon=0.2):
        self.epsilon = epsilon

    def start(self, setup):
        self.state = {"sums": np.zeros(len(setup.actions))}

    def choose(self, rounds):
        return Greedy(self.state["sums"][rounds.candidates], epsilon=self.epsilon)

    def learn(self, feedback):
        np.add.at(self.state["sums"], feedback.action, feedback.reward - 0.5)


def test_the_example_policies(save):
    check_policy(f"{EXAMPLES}/ucb1.py:UCB1,scale=0.5")
    log = random_log(600).with_columns(budget=pl.int_range(600) % 40)
    items = pl.DataFrame({"action": range(3), "price": [10, 20, 30]})
    check_policy(f"{EXAMPLES}/ranker.py:Affordable", log, items=items)


def test_a_policy_can_be_named_in_every_way_and_is_not_changed():
    mine = Means()
    policies = [
        mine,
        Means,
        "tests.policies.test_users_policies:Means",
        f"{__file__}:Means,epsilon=0.2",
    ]
    results = nbreplay.evaluate(random_log(), policies).results
    assert [result.policy for result in results[:2]] == ["Means", "Means #2"]
    assert all(result.estimates == results[0].estimates for result in results)
    assert results[0].parameters == {"epsilon": 0.2}
    assert not hasattr(mine, "state")


class OwnDice(Means):
    def choose(self, rounds):
        return Greedy(np.random.default_rng().random(rounds.candidates.shape))


class CountsCalls(Means):
    def choose(self, rounds):
        self.calls = getattr(self, "calls", 0) + 1
        return Greedy(rounds.candidates == self.calls % 4)


class Restless(Means):
    def choose(self, rounds):
        self.state["calls"] = self.state.get("calls", np.zeros(1)) + 1
        return super().choose(rounds)


class Forgetful(Means):
    def start(self, setup):
        self.state, self.last = {}, 0

    def choose(self, rounds):
        return Greedy(rounds.candidates == self.last % 4)

    def learn(self, feedback):
        self.last += 1


@pytest.mark.parametrize(
    ("policy", "rule"),
    [
        (OwnDice, "same seed"),
        (CountsCalls, "batch size"),
        (Restless, "not change the state"),
        (Forgetful, "saved"),
    ],
)
def test_check_policy_catches_faults(policy, rule):
    with pytest.raises(AssertionError, match=rule):
        check_policy(policy)


@pytest.mark.parametrize(
    "bad",
    [
        Probabilities([0, 0]),
        Probabilities([-0.1, 1.1]),
        Probabilities([np.nan, 1]),
        Greedy([np.nan, 0]),
        nbreplay.Gaussian([0, np.inf], 1),
    ],
)
def test_invalid_numbers_name_the_policy_and_the_row(bad):
    class Wrong(Means):
        def choose(self, rounds):
            first, *rest = vars(bad).values()
            return type(bad)(np.where(rounds.row[:, None] == 70, first, 0.5), *rest)

    with pytest.raises(nbreplay.InputError, match=r"'Wrong' stopped at the table, row 70,"):
        one(random_log(actions=2), Wrong)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return rounds.candidates", "Wrap the numbers"),
        ("return nbreplay.Greedy([1, 2, 3])", "rounds by candidates"),
        ("return 1 / 0", "ZeroDivisionError in {file}, line 6"),
        ("rounds.context[:] = 0", "read-only"),
        ("return rounds.reward", "no attribute 'reward'"),
        ("return (", "SyntaxError"),
    ],
)
def test_a_broken_policy_gets_one_line(save, tmp_path, body, cause):
    (file := tmp_path / "mine.py").write_text(
        "import nbreplay\nclass Mine:\n    def start(self, setup): pass\n"
        f"    def learn(self, feedback): pass\n    def choose(self, rounds):\n        {body}\n"
    )
    assert cause.format(file=file) in refusal("evaluate", save(random_log()), "-p", f"{file}:Mine")


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("linubc", "Did you mean 'linucb'"),
        ("linucb,alhpa=1", "Did you mean 'alpha'"),
        ("linucb,alpha=much", "alpha=much is invalid"),
        ("linucb,alpha=nan", "is invalid"),
        ("linucb,model=joint", "is invalid"),
        ("linucb,lints", "once per policy"),
        ("constant", "needs action"),
        ("column,name=action", "not known when a policy chooses"),
        ("nowhere.py:Mine", "no such file"),
        ("no_such_module:Mine", "No module named"),
        ("collections:OrderedDic", "Did you mean 'OrderedDict'"),
        ("argparse:Namespace", "neither a learner"),
    ],
)
def test_a_bad_spec(save, spec, cause):
    assert cause in refusal("evaluate", save(random_log()), "-p", spec)


def test_an_action_id_may_hold_commas():
    log = log_l(action=["a, b", "c", "a, b", "c"])
    assert values(one(log, "constant,action=a, b"))["ips"] == 0.5


def test_a_ranker_sees_a_row_per_candidate_and_never_an_outcome():
    class Spy:
        columns = ("age", "price")

        def score(self, frame):
            self.frame = frame
            return Greedy(frame["price"], epsilon=0.5)

    log = log_l(age=[1, 2, 3, 4], candidates=[[1, 0], [1], [0], [0, 1]], price=[0] * 4)
    items = pl.DataFrame({"action": [0, 1], "price": [10, 20]})
    out = Bench(log, spy := Spy(), items=items).play()
    assert spy.frame.rows() == [
        (1, 20, 1),
        (1, 10, 0),
        (2, 20, 1),
        (3, 10, 0),
        (4, 10, 0),
        (4, 20, 1),
    ]
    assert out.probability.tolist() == [0.25, 1, 1, 0.75]
    for spy.columns in itertools.product(["action", "reward", "propensity"]):
        with pytest.raises(nbreplay.InputError, match="not known when a policy chooses"):
            one(log, spy)
