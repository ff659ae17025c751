"""A label, a SPEC, a path or an object picks exactly one policy, or it is an error."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import nbreplay
from nbreplay.policies.specs import parse_specs
from tests.helpers import random_log

LOG = random_log().with_columns(event_id=pl.int_range(400))
EARLIER = random_log(seed=1)


class Always:
    columns = ()

    def __init__(self, action=0):
        self.action = action

    def score(self, frame):
        return (frame["candidate"] == self.action).to_numpy() * 1.0


class Tilted:
    """It learns nothing, and plays its action with the probability `share`."""

    def __init__(self, share=0.5):
        self.share = share

    def start(self, setup):
        self.state = {"shares": np.array([self.share, 1 - self.share, 0])}

    def choose(self, rounds):
        return nbreplay.Probabilities(self.state["shares"][rounds.candidates])

    def learn(self, feedback):
        pass


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, action in (("a/out.csv", 0), ("b/out.csv", 1)):
        Path(name).parent.mkdir()
        LOG.select("event_id", action=action).write_csv(name)


def evaluate(policies=(), log=LOG, **options):
    return nbreplay.evaluate(log, policies, estimators="ips", **options)


def reference(policies=(), **options):
    """The label of the policy that was compared with, and the number of policies."""
    found = evaluate(policies, **options)
    return found.comparisons[0].against, len(found.results)


@pytest.mark.parametrize(
    ("against", "label"),
    [
        ("b/out.csv", "out.csv #2"),
        ("./a/../b/out.csv", "out.csv #2"),
        (Path("b/out.csv"), "out.csv #2"),
        ("out.csv #2", "out.csv #2"),
        ("out.csv #1", "out.csv"),
        ("a/out.csv", "out.csv"),
    ],
)
def test_files_of_one_name_are_told_apart(against, label):
    assert reference(decisions=["a/out.csv", "b/out.csv"], against=against) == (label, 2)


def test_a_name_that_could_be_another_file_is_refused():
    with pytest.raises(nbreplay.InputError, match=r"any of 'out\.csv #1', 'out\.csv #2'"):
        evaluate(decisions=["a/out.csv", "b/out.csv"], against="out.csv")
    assert reference("uniform", decisions="a/out.csv", against="out.csv") == ("out.csv", 2)
    Path("out.csv").write_text("")
    for other in ("out.csv", "b/out.csv"):
        with pytest.raises(nbreplay.InputError, match="none of this run's files"):
            evaluate("uniform", decisions="a/out.csv", against=other)


def test_an_object_is_itself_and_not_another_of_its_class():
    first, second = Always(0), Always(1)
    assert reference([first, second], against=second) == ("Always #2", 2)
    assert reference({"old": first, "new": second}, against=second) == ("new", 2)
    assert reference(first, against=second) == ("Always #2", 2)
    tables = [pl.read_csv("a/out.csv"), pl.read_csv("b/out.csv")]
    assert reference(decisions=tables, against=tables[1]) == ("decisions #2", 2)
    with pytest.raises(nbreplay.InputError, match="takes one policy"):
        evaluate(first, against=["uniform", "logged"])


def test_a_numbered_label_is_never_one_that_is_taken():
    policies = [Always() for _ in range(3)]
    policies[2].__name__ = "Always #2"
    assert [each.label for each in parse_specs(policies)] == ["Always", "Always #3", "Always #2"]


def test_a_loaded_policy_is_found_by_its_file_and_by_any_spelling():
    label, respelled = "linucb,alpha=0.5,ridge=2", "LinUCB, ridge=2.0, alpha=.50"
    evaluate(label, EARLIER, save_policy="old")
    for against in (respelled, "./old"):
        assert reference("uniform", load_policy="old", against=against) == (label, 2)
    (loaded,) = evaluate(respelled, load_policy="old").results
    assert "400 earlier rows" in loaded.question
    for beside in ("linucb", {"fresh": label}):
        fresh, loaded = evaluate(beside, load_policy="old").results
        assert ["earlier rows" in each.question for each in (fresh, loaded)] == [False, True]
    evaluate(label, random_log(seed=2), save_policy="new")
    assert reference(load_policy=["old", "new"], against="new") == (f"{label} #2", 2)
    with pytest.raises(nbreplay.InputError, match="could be any of"):
        evaluate(load_policy=["old", "new"], against=label)
    with pytest.raises(nbreplay.InputError, match=f"`load_policy` gives only '{label}'"):
        evaluate("linucb", load_policy="old", frozen=True)


@pytest.mark.parametrize("other", ["lints", "linucb,alpha=2"])
def test_a_saved_label_is_not_taken_for_another_policy(other):
    evaluate({"champion": "linucb,alpha=0.5"}, EARLIER, save_policy="file")
    with pytest.raises(nbreplay.InputError, match="another policy was given under that label"):
        evaluate({"champion": other}, load_policy="file")


def test_each_saved_state_goes_to_the_object_with_its_parameters():
    evaluate([Tilted(0.1), Tilted(0.9)], EARLIER, save_policy="file")
    swapped = [Tilted(0.9), Tilted(0.1)]
    loaded, fresh = (evaluate(swapped, **more).results for more in ({"load_policy": "file"}, {}))
    assert [each.estimates for each in loaded] == [each.estimates for each in fresh]
    served = nbreplay.load_policy("file", Tilted(0.9)).act([0.0] * 4)
    assert served.probabilities[0] == pytest.approx(0.9)
    with pytest.raises(nbreplay.InputError, match=r"for training: Tilted\(share=0.1\)"):
        evaluate([Tilted(0.3), Tilted(0.9)], load_policy="file")


def test_only_the_named_policy_is_served():
    labels = ["linucb,alpha=0.5", "linucb,alpha=2", "lints,v=1", "uniform"]
    evaluate(labels, EARLIER, save_policy="file")
    for name, label in (("linucb,alpha=2.0", labels[1]), ("lints", labels[2])):
        assert nbreplay.load_policy("file", name).label == label
    evaluate(labels[0], EARLIER, save_policy="one")
    for name in ("lints", "linucb,alpha=2", "linucb,ridge=3", "uniform", "champion", Tilted):
        with pytest.raises(nbreplay.InputError, match=r"one holds 'linucb,alpha=0\.5', and"):
            nbreplay.load_policy("one", name)
    for name in (None, "linucb"):
        with pytest.raises(nbreplay.InputError, match="Name one of them"):
            nbreplay.load_policy("file", name)
