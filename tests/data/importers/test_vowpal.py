"""Vowpal Wabbit's formats: telling them apart, what goes beyond its parser, and the messages."""

import json

import numpy as np
import polars as pl
import pytest

from nbreplay.data.importers.lines import bucket
from tests.data.importers.conftest import WIDTH
from tests.helpers import cli, one, values

PAYS = {"tea": 0.1, "milk": 0.4, "cake": 0.9}
LABEL = '"_label_cost":-2,"_label_probability":0.5'
TWO = '"_multi":[{"x":1},{"y":1}]'
EVENT = f'{{{LABEL},"_labelIndex":1,"c":{{"u":1,{TWO}}}}}\n'
R6A = "1241000000 7 1 |user {0} |7 {0} |8 {0}\n".format("1:1 2:0 3:0 4:0 5:0 6:1")
R6B = "1317000000 id-7 1 |user 1 9 |id-7 |id-8\n"


def warns(written, words):
    return any(words in text for text in written.warnings)


@pytest.mark.parametrize(
    ("text", "kind", "actions"),
    [
        ("0:1:0.5 | a\n1:0:0.5 | a\n", "cb", [0, 1]),
        ("0:1:0.5 | a\n| a\n1:0:0.5 | a\n", "cb", [0, 1]),
        ("0:1:0.5 | a\n\n1:0:0.5 | a\n", "cb", [0, 1]),
        ("2 1:1:0.5 | a\n2 2:0:0.5 | a\n", "eval", [1, 2]),
        ("2 1:1:0.5 | a\n" * 2500 + "2 2:0:0.5 | a\n", "eval", [1] * 2500 + [2]),
        ("1 2:1:0.5 | a\n1:0:0.5 2 | a\n", "cb", [2, 1]),
        ("1 2 3 2:1:0.5 | a\n1 2 3 1:1:0.5 | a\n", "cb", [2, 1]),
        ("| a\n0:1:0.5 | b\n", "cb_adf", [1]),
        ("1 | a\n2:1:0.5 | b\n\n1:0:1 | a\n\n1:0:0.5 | a\n2 | b\n", "cb_adf", [1, 0, 0]),
        ("# monday\nshared| s\n| a\n0:1:0.5| b\n", "cb_adf", [1]),
        ("shared\t| s\n\t| a\n0:1:0.5\t| b\n", "cb_adf", [1]),
        ("1:0:0 2:1:0.5 3:0:0 | a\n1:1:0.5 \n", "cb", [2, 1]),
    ],
    ids=range(12),
)
def test_the_kind_is_told_from_the_file(read, text, kind, actions):
    written, rows = read(text)
    assert f"Read as --{kind}." in written.notes[0]
    assert rows["action"].to_list() == actions


def test_actions_may_count_from_0(read):
    _, rows = read("0:1:0.5 | a\n1 2:0:0.5 | a\n")
    assert rows["candidates"].to_list() == [[0, 1, 2], [1, 2]]


def test_the_policy_of_an_eval_log_gets_its_value(read):
    written, rows = read("2 2:-3:0.5 | a\n2 1:-1:0.5 | a\n1 1:-1:0.25 | b\n1 2:-5:0.75 | b\n")
    assert "candidates" not in rows and "column,name=eval_action" in written.notes[0]
    assert values(one(written.path, "column,name=eval_action"))["ips"] == pytest.approx(10 / 4)


def test_an_eval_log_whose_policy_never_agrees_needs_its_kind(read):
    written, rows = read("2 1:1:0.5 | a\n")
    assert "give --kind eval" in written.notes[0] and rows["candidates"].to_list() == [[2, 1]]
    assert read("2 1:1:0.5 | a\n", kind="eval")[1]["eval_action"].to_list() == [2]


def test_a_number_at_the_bar_is_an_action_only_where_labels_stand_there_too(read):
    written, rows = read("1:0:0.5 2|f a\n1 2:1:0.5|f a\n")
    assert rows["candidates"].to_list() == [[1, 2], [1, 2]]
    assert warns(written, "1 labels touch the bar") and warns(written, "1 lists of actions end")
    written, rows = read("1:0:0.5 2 40|f a\n1 2:1:0.5 41|f a\n")
    assert rows["candidates"].to_list() == [[1, 2], [1, 2]] and not written.warnings
    written, rows = read("2:0:0.5 1 3|f a\n3:1:0.5 1 2|f a\n")
    assert rows["candidates"].to_list() == [[2, 1], [3, 1]] and warns(written, "read as a tag")


def test_a_feature_that_is_nan_is_counted(read):
    written, rows = read("1:0:0.5 | a:NaN b:3\n")
    assert sum(rows["context"][0]) == 1 + 3 and warns(written, "1 feature values are NaN")


def test_features_keep_their_buckets(read):
    _, rows = read("1:0:0.5 |s a:2 k:v 007\n")
    named = {"a": 2, "k:v": 1, "007": 1}
    assert {name: rows["context"][0][1 + bucket("s", name, WIDTH)] for name in named} == named
    _, rows = read(EVENT.replace('"u":1', '"s":{"t":{"k":"v"},"n":[0,4]}'))
    named = {("/s/t", "k=v"): 1, ("/s/n", "1"): 4}
    assert {key: rows["context"][0][1 + bucket(*key, WIDTH)] for key in named} == named


def drinks(rng, events, arrange):
    """Each event's candidates, the chosen one's place, and its reward, from a uniform logger."""
    for _ in range(events):
        chosen, *others = rng.permutation(list(PAYS)).tolist()
        order = arrange(chosen, others)
        yield order, order.index(chosen), int(rng.random() < PAYS[chosen])


def as_text(order, place, reward):
    labels = [f"0:{-reward}:0.3333 " * (at == place) for at in range(len(order))]
    return "".join(f"{label}| {name}\n" for label, name in zip(labels, order, strict=True)) + "\n"


def as_json(order, place, reward):
    label = {"_label_cost": -reward, "_label_probability": 0.3333, "_labelIndex": place}
    return json.dumps(label | {"c": {"_multi": [{"is": name} for name in order]}}) + "\n"


@pytest.mark.slow
@pytest.mark.parametrize("write", [as_text, as_json])
@pytest.mark.parametrize("arrange", [lambda a, b: [a, *b], lambda a, b: [*b, a]], ids=[0, -1])
def test_a_log_with_the_chosen_candidate_in_one_place_values_policies(read, write, arrange):
    events = list(drinks(np.random.default_rng(5), 1500, arrange))
    written, rows = read("".join(write(*event) for event in events))
    assert warns(written, "same place in every event")
    places = [row["candidates"].index(row["action"]) for row in rows.iter_rows(named=True)]
    assert places == [place for _, place, _ in events]
    by_action = [one(written.path, f"constant,action={each}") for each in rows["candidates"][0]]
    found = sorted(values(result)["snips"] for result in by_action)
    assert found == pytest.approx(list(PAYS.values()), abs=0.05)
    assert values(one(written.path, "linucb"))["snips"] == pytest.approx(0.9, abs=0.06)


def test_equal_candidates_share_the_choice_that_their_order_would_tell(read):
    _, rows = read("0:0:0.5 | a\n| a\n\n" * 400)
    assert rows["action"].mean() == pytest.approx(0.5, abs=0.08)


def test_a_logger_that_rarely_explores_keeps_its_places(read):
    written, rows = read("0:0:0.99 | b\n| a\n\n0:0:0.99 | a\n| b\n\n" * 50)
    assert rows["action"].to_list() == [0] * 100 and not written.warnings


def tagged(tags, place):
    label = {"_label_cost": -1, "_label_probability": 0.25, "_labelIndex": place}
    return json.dumps(label | {"c": {"_multi": [{"_tag": tag} for tag in tags]}}) + "\n"


def test_candidates_with_one_tag_stay_apart(read):
    written, rows = read("".join(tagged(["a", "b", "a", "a (2)"], place) for place in range(4)))
    assert rows["action"].to_list() == ["a", "b", "a (3)", "a (2)"]
    assert warns(written, "4 events give two candidates the same _tag")


def test_tags_keep_their_identity(read):
    _, rows = read(tagged(["007", "7", 1001.0, None], 0))
    assert rows["candidates"].to_list() == [["007", "7", "1001", "4"]]


def test_lines_between_json_events_are_counted(read):
    between = '[{"Offset":"3"}]\n# restart\nrotated\n{"RewardValue":1,"EventId":"e"}\n'
    written, rows = read(EVENT + between + EVENT)
    assert rows["reward"].to_list() == [2, 2] and not written.warnings
    assert written.notes[1:] == [
        "Left out: 3 lines that are no events, such as checkpoints.",
        "Left out: 1 events without a label.",
    ]


def test_facts_beside_the_context_are_no_features_and_need_not_be_sound(read):
    written, rows = read(EVENT.replace('"c"', '"Timestamp":"noon","pdrop":null,"n":5,"c"'))
    assert sum(rows["context"][0]) == 2 and "timestamp" not in rows
    assert warns(written, "1 events have a Timestamp")
    _, rows = read(f'{{{LABEL},"_label_Action":2,"a":[2,1],"c":{{"u":1}}}}')
    assert sum(rows["context"][0]) == 2


def test_a_ranking_among_the_features_is_warned_of(read):
    written, _ = read(f'{{{LABEL},"_labelIndex":1,"a":[2,1],"p":[0.5,0.5],{TWO}}}')
    assert warns(written, "lists a and p were read as features")


@pytest.mark.parametrize(
    ("command", "text", "name"),
    [
        ("vw", "ca 18.5:1:0.02 | a\n", "--cats"),
        ("dsjson", '{"_label_ca":{"cost":1},"c":{"a":1}}', "--cats"),
        ("vw", EVENT, "import dsjson"),
        ("dsjson", "1:0:0.5 | a\n", "import vw"),
        ("dsjson", f"[{EVENT.strip()}]", "a line of its own"),
        ("dsjson", json.dumps(json.loads(EVENT), indent=1), "whole on one line"),
        ("r6", "1:0:0.5 | a\n", "Unix time"),
    ],
    ids=range(7),
)
def test_other_formats_are_refused_by_name(refused, command, text, name):
    message = refused(command, text)
    assert name in message and "skip" not in message and "--kind" not in message


@pytest.mark.parametrize(
    ("command", "sound", "faulty", "can_skip"),
    [
        ("vw", "1:0:0.5 | a\n", "1:0:0.5 | a:1x\n", True),
        ("vw", "1:0:0.5 | a\n", "1:0:0 | a\n", False),
        ("vw", "1:0:0.5 | a\n", "1:nan:0.5 | a\n", False),
        ("vw", "1:0:0.5 | a\n", "x:0:0.5 | a\n", False),
        ("vw", "1:0:0.5 | a\n", "1:0:0.5 2:1:0.5 | a\n", False),
        ("dsjson", EVENT, EVENT[:-9] + "\n", True),
        ("dsjson", EVENT, EVENT[9:], True),
        ("dsjson", EVENT, EVENT.replace('"u":1', '"u":NaN'), True),
        ("dsjson", EVENT, EVENT.replace("-2", "NaN"), False),
        ("dsjson", EVENT, EVENT.replace("-2", "nan"), False),
        ("dsjson", EVENT, EVENT.replace('Index":1', 'Index":2'), False),
        ("dsjson", EVENT, EVENT.replace('"x":1', '"_label":"0:1:0.5"'), False),
        ("dsjson", EVENT, EVENT.replace('"x":1', '"_tag":"\\ud800"'), False),
        ("r6", R6B, R6B.replace(" 9 ", " 999 "), True),
        ("r6", R6B, R6B.replace("|id-7", "|id-9"), False),
    ],
    ids=range(15),
)
def test_skipping_is_suggested_only_where_it_cannot_bias(refused, command, sound, faulty, can_skip):
    for line, text in enumerate([faulty + sound * 2, sound + faulty + sound], 1):
        message = refused(command, text)
        assert f"line {line}:" in message and ("--on-invalid skip" in message) == can_skip


@pytest.mark.parametrize(
    ("command", "first", "second"),
    [
        ("vw", "1:0:0.5 | a\n", "0:0:0.5 | a\n| b\n"),
        ("vw", "1:0:0.5 | a\n", "1 1:0:0.5 | a\n"),
        ("dsjson", EVENT, '{"_label":"1:0:0.5","a":1}'),
        ("r6", R6A, R6B),
    ],
    ids=range(4),
)
def test_files_of_different_kinds_are_not_joined(refused, command, first, second):
    message = refused(command, first, second)
    assert "part1" in message and "separately" in message


def test_a_file_that_shows_no_kind_takes_that_of_the_others(read):
    assert read("", "0:1:1 | a\n", "| a\n0:0:0.5 | b\n")[1]["candidates"].to_list() == [[0], [0, 1]]


def test_advice_on_the_kind_leads_to_no_circle(refused, read):
    assert "Leave out --kind" in refused("vw", "0:0:0.5 |\n1:0:0.5 |", flags=["--kind", "cb_adf"])
    unspaced = "shared | s\n0:0:0.5 | a\n| b\n" * 2
    assert "Leave out --kind" in refused("vw", unspaced, flags=["--kind", "cb"])
    assert "--kind" not in refused("vw", unspaced)
    assert warns(read("0:0:0.5 | a\n| b\n", kind="cb")[0], "looks like the kind cb_adf")


def test_an_article_that_a_pool_lists_twice_counts_once(files, tmp_path):
    done = cli("import", "r6", *files(R6B.replace("\n", " |id-8\n")), "-o", tmp_path / "log")
    assert "1 events list an article twice" in done.stderr
    assert pl.read_parquet(tmp_path / "log")["propensity"].to_list() == [0.5]
