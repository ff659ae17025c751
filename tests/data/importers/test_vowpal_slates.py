"""Vowpal Wabbit's events with several slots: `--ccb_explore_adf` and `--slates`."""

import json
import random

import numpy as np
import pytest

from nbreplay.data.importers.lines import bucket
from nbreplay.data.log import Log
from nbreplay.data.schema.roles import LogOptions
from tests.data.importers.conftest import WIDTH
from tests.data.importers.test_vowpal import EVENT
from tests.helpers import warned

CCB = """\
ccb shared | age:3
ccb action | tea:1
ccb action | milk:2
ccb action | cake:4
ccb action | pie:8
ccb slot 1:-1:0.5,0:0.25,2:0.25 | top:10
ccb slot 3:0.5:0.25 2,3 | low:20

"""
SLATES = """\
slates shared -2 | age:3
slates action 0 | tea:1
slates action 0 | milk:2
slates action 1 | cake:4
slates action 1 | pie:8
slates slot 1:0.5,0:0.5 | top:10
slates slot 0:0.25 | low:20

"""
ADF = "shared | s\n| a\n0:1:0.5 | b\n\n"
ACTIONS = [{"tea": 1}, {"milk": 2}, {"cake": 4}, {"pie": 8}]
OWNED = [each | {"_slot_id": at // 2} for at, each in enumerate(ACTIONS)]
SLOTS = [{"top": 10}, {"low": 20}]
LIMITED = [SLOTS[0], SLOTS[1] | {"_inc": [2, 3]}]
RANKED = [
    {"_label_cost": -1, "_a": [1, 0, 2], "_p": [0.5, 0.25, 0.25]},
    {"_label_cost": 0.5, "_a": 3, "_p": 0.25},
]
CHOSEN = [{"_a": [1, 0], "_p": [0.5, 0.5]}, {"_a": 0, "_p": 0.25}]


def as_json(actions, slots, labels, **beside):
    labelled = [slot | label for slot, label in zip(slots, labels, strict=True)]
    return json.dumps({"age": 3, "_multi": actions, "_slots": labelled} | beside) + "\n"


def as_dsjson(actions, slots, outcomes, **beside):
    context = {"age": 3, "_multi": actions, "_slots": slots}
    return json.dumps({"c": context, "_outcomes": outcomes} | beside) + "\n"


CCB_DSJSON = as_dsjson(ACTIONS, LIMITED, RANKED)
SLATES_DSJSON = as_dsjson(OWNED, SLOTS, CHOSEN, _label_cost=-2)
TEXT_LABELS = [{"_label": "ccb slot 1:-1:0.5"}, {"_label": "ccb slot 3:0.5:0.25 2,3"}]
RANKINGS = {
    "text": CCB,
    "json": as_json(ACTIONS, LIMITED, RANKED),
    "json with text labels": as_json(ACTIONS, SLOTS, TEXT_LABELS),
    "dsjson": CCB_DSJSON,
    "dsjson with _inc in an outcome": as_dsjson(
        ACTIONS, SLOTS, [RANKED[0], RANKED[1] | {"_inc": [2, 3]}]
    ),
}
SEPARATE = {
    "text": SLATES,
    "json": as_json(OWNED, SLOTS, CHOSEN, _label_cost=-2),
    "dsjson": SLATES_DSJSON,
}


def feature_sums(rows):
    """Of each row's context without its constant, and of each candidate."""
    arms = [list(map(sum, vectors)) for vectors in rows["arm_features"].to_list()]
    return [sum(vector) - 1 for vector in rows["context"]], arms


def batches(written, **options):
    return list(Log(written.path, LogOptions()).batches(features=True, **options))


@pytest.mark.parametrize("form", RANKINGS)
def test_a_ranking_has_a_row_for_each_slot(read, form):
    written, rows = read(RANKINGS[form] * 2)
    assert rows.drop("context", "arm_features").to_dict(as_series=False) == {
        "impression": [0, 0, 1, 1],
        "position": [0, 1] * 2,
        "action": [1, 3] * 2,
        "reward": [1, -0.5] * 2,
        "prefix_propensity": [0.5, 0.125] * 2,
        "candidates": [[0, 1, 2, 3], [1, 2, 3]] * 2,
    }
    assert feature_sums(rows) == ([13, 23] * 2, [[1, 2, 4, 8], [2, 4, 8]] * 2)
    assert not written.warnings and "--ccb_explore_adf" in written.notes[1]


@pytest.mark.parametrize("form", SEPARATE)
def test_a_slate_has_a_row_for_each_slot(read, form):
    written, rows = read(SEPARATE[form] * 2)
    assert rows.drop("context", "arm_features").to_dict(as_series=False) == {
        "impression": [0, 0, 1, 1],
        "slot": [0, 1] * 2,
        "action": ["0/1", "1/0"] * 2,
        "reward": [2, 2] * 2,
        "propensity": [0.5, 0.25] * 2,
        "prefix_propensity": [0.5, 0.125] * 2,
        "candidates": [["0/0", "0/1"], ["1/0", "1/1"]] * 2,
    }
    assert feature_sums(rows) == ([13, 23] * 2, [[1, 2], [4, 8]] * 2)
    assert not written.warnings and "--slates" in written.notes[1]


def test_a_ranking_opens_with_prefixes_and_no_marginal_propensity(read):
    written, _ = read(CCB)
    layout, (batch,) = Log(written.path, LogOptions()).layout, batches(written)
    assert layout.propensity_role == "prefix_propensity" and not layout.get("slate_reward")
    assert batch.slot.tolist() == [0, 1] and batch.propensity.tolist() == [0.5, 0.25]


def test_a_slate_opens_with_one_reward_and_no_positions(read):
    written, _ = read(SLATES)
    layout, (batch,) = Log(written.path, LogOptions()).layout, batches(written)
    assert layout.get("slate_reward") == "reward" and not layout.get("position")
    assert layout.get("prefix_propensity") == "prefix_propensity"
    assert batch.last_row.tolist() == [1, 1] and batch.propensity.tolist() == [0.5, 0.25]


def test_a_context_has_the_features_of_its_own_slot(read):
    _, rows = read(CCB)
    places = [1 + bucket("", name, WIDTH) for name in ("age", "top", "low")]
    assert np.array(rows["context"].to_list())[:, places].tolist() == [[3, 10, 0], [3, 0, 20]]


def test_impressions_stay_whole_across_files_and_row_groups(read):
    three_slots = CCB.replace("\n\n", "\nccb slot 0:0:0.5 |\n\n").replace("1:-1", "{}:-1")
    texts = [three_slots.format(first) for first in (1, 2)]
    written, rows = read(texts[0] * 700, texts[1] * 700)
    assert rows["impression"].to_list() == np.arange(1400).repeat(3).tolist()
    assert {len(batch) % 3 for batch in batches(written, size=1000)} == {0}


def test_tags_name_the_actions(read):
    tags = [{"_tag": tag} for tag in ("a", "b", "a", "c")]
    written, rows = read(as_dsjson(tags, LIMITED, RANKED))
    assert rows["action", "candidates"].rows() == [
        ("b", ["a", "b", "a (2)", "c"]),
        ("c", ["b", "a (2)", "c"]),
    ]
    assert warned(written, "1 events give two candidates the same _tag")
    owned = [tag | {"_slot_id": at % 2} for at, tag in enumerate([*tags[:2], *tags[1::-1]])]
    written, rows = read(as_dsjson(owned, SLOTS, CHOSEN, _label_cost=0))
    assert rows["action", "candidates"].rows() == [("0/b", ["0/a", "0/b"]), ("1/b", ["1/b", "1/a"])]
    assert not written.warnings


@pytest.mark.parametrize(
    ("event", "ids"), [(CCB_DSJSON, ["e", "e"]), (SLATES_DSJSON, ["e/0", "e/1"])], ids=range(2)
)
def test_each_row_has_its_events_time_weight_and_id(read, event, ids):
    beside = {"Timestamp": "2024-03-01T12:00:00Z", "pdrop": 0.75, "EventId": "e"}
    written, rows = read(json.dumps(json.loads(event) | beside))
    assert rows["event_id"].to_list() == ids and rows["timestamp"].dt.hour().to_list() == [12, 12]
    assert rows["weight"].to_list() == [4, 4]
    assert Log(written.path, LogOptions()).layout.get("weight") == "weight"


@pytest.mark.parametrize(
    ("sound", "unlabelled"),
    [
        (CCB, "ccb shared |\nccb action |\nccb action |\nccb slot |\nccb slot 1 |\n\n"),
        (SLATES, SLATES.replace("-2 ", "")),
        (CCB_DSJSON, as_dsjson(ACTIONS, SLOTS, [])),
        (SLATES_DSJSON, as_dsjson(OWNED, SLOTS, CHOSEN)),
    ],
    ids=range(4),
)
def test_events_without_a_label_are_counted(read, sound, unlabelled):
    written, rows = read(unlabelled + sound)
    assert rows["impression"].to_list() == [0, 0]
    assert written.notes[-1] == "Left out: 1 events without a label."


def test_slots_below_the_last_label_are_left_out_with_a_warning(read):
    written, rows = read(CCB.replace("\n\n", "\nccb slot |\nccb slot |\n"))
    assert len(rows) == 2 and warned(written, "1 events end in slots without a label")


def test_actions_listed_as_they_were_shown_are_warned_of(read):
    written, rows = read(CCB * 25)
    assert warned(written, "same place in every event") and rows["action"].to_list() == [1, 3] * 25


@pytest.mark.parametrize("text", [CCB, SLATES], ids=["ccb", "slates"])
@pytest.mark.parametrize(
    ("save", "is_overlooked"),
    [
        (lambda text: "\ufeff" + text.replace("\n", "\r\n"), False),
        (lambda text: text.rstrip(), False),
        (lambda text: "\n# monday\n" + text.replace("\n\n", "\n \n\n"), False),
        (lambda text: text.replace(" ", "  ").replace("\n", " \n "), False),
        (lambda text: text.replace(" |", " 'tag |"), False),
        (lambda text: text.replace(" |", " tag|"), False),
        (
            lambda text: "".join(f"7\t{line}\n" if line else "\n" for line in text.split("\n")),
            False,
        ),
        (lambda text: text.replace(" |", "|"), True),
        (lambda text: text.replace(" |", "\t|"), True),
        (lambda text: text.replace(" ", "\t"), True),
    ],
    ids=range(10),
)
def test_a_file_as_it_is_saved_gives_the_clean_files_rows(read, text, save, is_overlooked):
    clean = read(text * 2)[1]
    written, rows = read(save(text * 2))
    assert rows.equals(clean)
    assert warned(written, "2 events have labels that touch the bar") == is_overlooked


def test_one_number_at_the_bar_is_a_tag(read):
    written, rows = read(CCB.replace("2,3 |", "3|"))
    assert rows["candidates"][1].to_list() == [0, 1, 2, 3]
    assert warned(written, "1 events have a slot that ends in a number")


@pytest.mark.parametrize(
    ("sound", "old", "new", "line", "cause"),
    [
        (CCB, "3:0.5:0.25", "3:0.5:0", 7, "outside (0, 1]"),
        (CCB, "3:0.5:0.25", "3:nan:0.25", 7, "the cost is not a finite number"),
        (CCB, "3:0.5:0.25", "3:0.5:0,25", 7, "not action:cost:probability"),
        (CCB, "3:0.5:0.25", "3:0.5:1e-30", 7, "product of its slots' probabilities"),
        (CCB, "3:0.5:0.25", "-3:0.5:0.25", 7, "not a whole number from 0"),
        (CCB, "3:0.5:0.25", "0:0.5:0.25", 7, "does not include"),
        (CCB, "3:0.5:0.25 2,3", "1:0.5:0.25", 7, "two slots show the same action"),
        (CCB, "2,3", "3,4", 7, "that the event does not have"),
        (CCB, "2,3", "2, 3", 7, "no spaces"),
        (CCB, "1:-1:0.5,0:0.25,2:0.25", "", 6, "above one with a label"),
        (CCB, " 2,3 | low:20", "", 7, "no | after its label"),
        (CCB, "ccb slot 3", "3", 7, "does not start with ccb"),
        (CCB, "ccb slot 3", "# ccb slot 3", 7, "does not start with ccb"),
        (CCB, "action | milk", "action 0:1:0.5 | milk", 3, "label outside its slots"),
        (CCB, "ccb action | milk", "ccb shared | milk", 3, "without a blank line"),
        (CCB, "ccb shared | age:3\n", "", 1, "does not start with a shared line"),
        (CCB, "ccb slot", "ccb action", 1, "it has no slots"),
        (CCB, "milk:2", "milk:2x", 3, "a feature's value"),
        (SLATES, "-2", "-2 1", 1, "more than a cost"),
        (SLATES, "action 1 | pie", "action | pie", 5, "not the number of its slot"),
        (SLATES, "action 1 | pie", "action 2 | pie", 7, "a slot that the event does not have"),
        (SLATES, "action 1", "action 0", 7, "a slot has no actions"),
        (SLATES, "0:0.25", "2:0.25", 7, "an action that it does not have"),
        (SLATES, "0:0.25", "0:1:0.25", 7, "not action:probability"),
        (SLATES, "0:0.25", "", 7, "no action and probability"),
        (CCB_DSJSON, '"_a": 3', '"_a": [3, 2]', 1, "differ in length"),
        (CCB_DSJSON, '"_a": 3', '"_a": 2.5', 1, "not a whole number from 0"),
        (CCB_DSJSON, ', "_a": 3, "_p": 0.25', "", 1, "a cost, but no _a and _p"),
        (CCB_DSJSON, '{"top": 10}, ', "", 1, "more _outcomes than _slots"),
        (CCB_DSJSON, '{"top": 10}', "7", 1, "_slots is not a list of objects"),
        (CCB_DSJSON, '"top": 10', '"_label": "0:1:0.5"', 1, "does not start with ccb slot"),
        (CCB_DSJSON, '"_multi"', '"_multi": [], "_items"', 1, "it has no actions"),
        (SLATES_DSJSON, '"_slot_id": 1', '"_slot_id": "low"', 1, "_slot_id is not a whole number"),
        (SLATES_DSJSON, ', {"_a": 0, "_p": 0.25}', "", 1, "no action and probability"),
        (SLATES_DSJSON, "-2", '"free"', 1, "the cost is not a finite number"),
    ],
    ids=range(35),
)
def test_a_faulty_event_stops_the_import_or_is_skipped_whole(
    read, refused, tmp_path, sound, old, new, line, cause
):
    text = sound + sound.replace(old, new) + sound
    message = refused("dsjson" if "{" in sound else "vw", text)
    line += sound.count("\n")
    assert f"part0, line {line}: " in message and cause in message
    assert ("--on-invalid skip" in message) == (cause == "a feature's value")
    assert [path.name for path in tmp_path.iterdir()] == ["part0"]
    written, rows = read(text, on_invalid="skip")
    assert rows["impression"].to_list() == [0, 0, 1, 1] and warned(written, "1 invalid events")


def test_no_part_of_an_event_is_kept_after_a_blank_line_among_its_actions(read):
    written, rows = read(CCB + CCB.replace("tea:1\n", "tea:1\n\n"), on_invalid="skip")
    assert len(rows) == 2 and warned(written, "does not start with a shared line")


def test_outcomes_in_another_order_than_their_slots_are_refused(refused):
    slots = [{"_id": name} for name in "ab"]
    outcomes = [each | {"_id": name} for each, name in zip(RANKED, "ba", strict=True)]
    assert "_id of another slot" in refused("dsjson", as_dsjson(ACTIONS, slots, outcomes))


def test_an_event_too_large_to_hold_is_refused(refused):
    text = "ccb shared |\n" + "ccb action |\n" * 400 + "ccb slot |\n" * 400
    assert "smaller --hash-width" in refused("vw", text)


@pytest.mark.parametrize(
    ("command", "first", "second"),
    [
        ("vw", CCB, SLATES),
        ("vw", CCB, ADF),
        ("vw", SLATES, "1:0:0.5 | a\n"),
        ("dsjson", SLATES_DSJSON, CCB_DSJSON),
        ("dsjson", CCB_DSJSON, EVENT),
    ],
    ids=range(5),
)
def test_other_kinds_are_neither_joined_to_slots_nor_skipped(refused, command, first, second):
    for texts in ([first, second], [first + second]):
        assert "separately" in refused(command, *texts, flags=["--on-invalid", "skip"])


@pytest.mark.parametrize(
    ("command", "single", "slots"), [("vw", ADF, CCB), ("dsjson", EVENT, SLATES_DSJSON)], ids=[0, 1]
)
def test_events_with_slots_can_be_skipped_among_single_choices(
    read, refused, command, single, slots
):
    assert "separately" in refused(command, single + slots)
    written, rows = read(single + slots, on_invalid="skip")
    assert len(rows) == 1 and "impression" not in rows and warned(written, "lacks 1 invalid")


def test_a_kind_that_is_given_for_slots_is_doubted(refused):
    assert "Leave out --kind" in refused("vw", CCB, flags=["--kind", "cb_adf"])


def test_a_first_line_without_its_kind_is_named(refused):
    assert "line 1: a line does not start with ccb" in refused("vw", CCB.removeprefix("ccb "))


def test_an_id_before_a_tab_names_no_kind(read):
    assert "Read as --cb." in read("slates\t1:0:0.5 | a\n")[0].notes[0]


def drawn_ranking(rng):
    """An event as text and as dsjson."""
    count = rng.randint(3, 5)
    lines, outcomes, slots = ["ccb shared | s", *["ccb action | a"] * count], [], []
    for action in rng.sample(range(count), rng.randint(1, 3)):
        cost, chance = rng.choice([-1, 0, 0.5]), rng.choice([0.125, 0.25, 0.5])
        included = rng.choice([[], sorted({action, *rng.sample(range(count), 2)})])
        lines.append(f"ccb slot {action}:{cost}:{chance} {','.join(map(str, included))} | t")
        outcomes.append({"_label_cost": cost, "_a": [action], "_p": [chance]})
        slots.append({"_inc": included} if included else {})
    return "\n".join(lines), as_dsjson([{"a": 1}] * count, slots, outcomes).strip()


def drawn_slate(rng):
    counts, cost = [rng.randint(1, 3) for _ in range(rng.randint(1, 3))], rng.choice([-1, 0, 0.5])
    owners = [slot for slot, count in enumerate(counts) for _ in range(count)]
    outcomes = [{"_a": rng.randrange(count), "_p": rng.choice([0.25, 0.5])} for count in counts]
    lines = [f"slates shared {cost} | s", *(f"slates action {owner} | a" for owner in owners)]
    lines += [f"slates slot {each['_a']}:{each['_p']} | t" for each in outcomes]
    actions = [{"_slot_id": owner} for owner in owners]
    return "\n".join(lines), as_dsjson(
        actions, [{}] * len(counts), outcomes, _label_cost=cost
    ).strip()


def their_ranking(labels, kinds):
    every = range(sum(label.type == kinds.CCBLabelType.ACTION for label in labels))
    shown, product = set(), 1
    for label in labels[1 + len(every) :]:
        first = label.outcome.action_probs[0]
        product *= first.score
        offered = sorted(shown.union(label.explicit_included_actions or every))
        shown.add(first.action)
        yield first.action, -label.outcome.cost, product, offered


def their_slate(labels, kinds):
    owners = [label.slot_id for label in labels if label.type == kinds.SlatesLabelType.ACTION]
    product = 1
    for slot, label in enumerate(labels[1 + len(owners) :]):
        first = label.probabilities[0]
        product *= first.score
        offered = [f"{slot}/{place}" for place in range(owners.count(slot))]
        yield offered[first.action], -labels[0].cost, product, offered


@pytest.mark.slow
@pytest.mark.parametrize("is_json", [False, True], ids=["text", "dsjson"])
@pytest.mark.parametrize(
    ("flag", "label_type", "draw", "their_rows"),
    [
        ("--ccb_explore_adf", "CONDITIONAL_CONTEXTUAL_BANDIT", drawn_ranking, their_ranking),
        ("--slates", "SLATES", drawn_slate, their_slate),
    ],
    ids=["ccb", "slates"],
)
def test_we_read_the_labels_that_vowpal_wabbit_reads(
    read, flag, label_type, draw, their_rows, is_json
):
    vowpalwabbit, rng = pytest.importorskip("vowpalwabbit"), random.Random(0)
    events = [draw(rng)[is_json] for _ in range(60)]
    workspace = vowpalwabbit.Workspace(f"{flag} --quiet" + " --dsjson" * is_json)
    expected = []
    for event in events:
        parsed = workspace.parse(event)
        labels = [each.get_label(vowpalwabbit.LabelType[label_type]) for each in parsed]
        expected += their_rows(labels, vowpalwabbit)
    _, rows = read("\n\n".join(events))
    actions, rewards, prefixes, offers = map(list, zip(*expected, strict=True))
    assert rows["action"].to_list() == actions and rows["candidates"].to_list() == offers
    np.testing.assert_allclose(rows["reward", "prefix_propensity"], np.c_[rewards, prefixes], 1e-6)
