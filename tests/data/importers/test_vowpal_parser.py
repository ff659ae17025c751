"""Generated logs give the same events, labels and features as in Vowpal Wabbit's own parser."""

import random
from collections import Counter

import numpy as np
import polars as pl
import pytest

import nbreplay

vowpalwabbit = pytest.importorskip("vowpalwabbit")

EVENTS, WIDTH, BITS = 60, 4001, 20
NO_COST = 1e38
TEXT_FEATURES = [
    *("a", "b:2.5", "a:-1", "c:.5", "c:+1e1", "b:0", "k=v", "é", "x\u00a0y", "#", "0:3", "1"),
    *(":1.5", ":-2", ":0", "a:red", "a:_x", "a:-x", "b:/p:q", ":red", "c: 4", "b: red", "c:nan"),
]
TAGS = ["", "", "'t ", "'7", "t", "17", "req:17", "1:2:0.5", "'a:b "]
JSON_FEATURES = [
    *('"a":2.5', '"a":-1', '"b":true', '"b":false', '"b":null', '"k":"v"', '"k":"w"', '"0":3'),
    *('"_text":"b  u:v\\tu|v a"', '"u_v":2', '"_note":{"a":1}', '"_Text":"a"', '"é":1e1'),
]


def text_features(rng):
    """No value that is text touches the next bar, which Vowpal Wabbit would take as part of it."""
    sections = []
    for _ in range(rng.randint(1, 3)):
        words = [rng.choice(["", "", "s", "s:0.5", "t:-2"]), *rng.choices(TEXT_FEATURES, k=4)]
        sections.append("|" + rng.choice([" ", "  ", "\t"]).join(words) + rng.choice([" b:2", " "]))
    return "".join(sections)


def text_line(rng, words):
    prefix = rng.choice(["", "", "17\t", "12:30:01\t"])
    return f"{prefix}{' '.join(words)} {rng.choice(TAGS)}{text_features(rng)}"


def outcome(rng):
    return rng.choice(["-1", "0", "0.25", "1e1"]), rng.choice(["0.5", "0.25", "7.5e-1"])


def numbered_label(rng, evaluated=False):
    words = list(map(str, rng.sample(range(5), rng.choice([1, 1, 3]))))
    first = [rng.choice(words) if len(words) > 1 else str(rng.randrange(5))] * evaluated
    words[rng.randrange(len(words))] += ":" + ":".join(outcome(rng))
    return first + words


def cb_text(rng):
    return text_line(rng, numbered_label(rng))


def eval_text(rng):
    return text_line(rng, numbered_label(rng, evaluated=True))


def adf_text(rng):
    heads = [rng.choice([[], [], ["7"], ["id"]]) for _ in range(rng.randint(2, 4))]
    heads[rng.randrange(len(heads))] = [":".join([rng.choice("012"), *outcome(rng)])]
    return "\n".join(text_line(rng, head) for head in [["shared"]] * rng.randint(0, 1) + heads)


def json_object(rng, *more):
    def plain():
        return ",".join(rng.choices(JSON_FEATURES, k=3))

    entries = rng.choices(["1", "0", "-0.5", "null", f"{{{plain()}}}"], k=4)
    nested = [f'"s":{{{plain()}}}', f'"s":[{",".join(entries)}]', f'"t":{{"r":{{{plain()}}}}}']
    parts = [plain(), *rng.choices(nested, k=2), *more]
    rng.shuffle(parts)
    return f"{{{','.join(parts)}}}"


def flat_label(rng, action):
    cost, chance = outcome(rng)
    spell = rng.choice([str.lower, str.title, str.upper])
    fields = {"cost": cost, "probability": chance, "action": action}
    return ",".join(f'"_label_{spell(key)}":{value}' for key, value in fields.items())


def inner_label(rng, action):
    cost, chance = outcome(rng)
    whole = f'{{"Action":{action},"Cost":{cost},"Probability":{chance}}}'
    return '"_label":' + rng.choice([f'"{action}:{cost}:{chance}"', whole])


def cb_json(rng):
    listed = f'"_label":"{" ".join(numbered_label(rng))}"'
    action = rng.randrange(5)
    return json_object(rng, rng.choice([flat_label(rng, action), inner_label(rng, action), listed]))


def eval_json(rng):
    return json_object(rng, f'"_label":"{" ".join(numbered_label(rng, evaluated=True))}"')


def candidates_and_label(rng):
    count = rng.randint(2, 4)
    place, inside = rng.randrange(count), rng.random() < 0.5
    own = [[inner_label(rng, 0)] if inside and at == place else [] for at in range(count)]
    multi = f'"_multi":[{",".join(json_object(rng, *more) for more in own)}]'
    index = f'"{rng.choice(["_labelIndex", "_labelindex"])}":{place}'
    return multi, [] if inside else [flat_label(rng, rng.randrange(5)), index]


def adf_json(rng):
    multi, label = candidates_and_label(rng)
    return json_object(rng, multi, *label)


def adf_dsjson(rng):
    multi, label = candidates_and_label(rng)
    beside = ['"a":[2,1]', '"p":[0.5,0.5]', '"o":[{"v":1}]', '"Version":"1"', *label]
    return f'{{{",".join(beside)},"c":{json_object(rng, multi)}}}'


def cb_dsjson(rng):
    label = flat_label(rng, rng.randint(1, 2))
    return f'{{{label},"a":[2,1],"p":[0.5,0.5],"c":{json_object(rng)}}}'


FORMATS = {
    "--cb 5": cb_text,
    "--cb 5 --eval": eval_text,
    "--cb_adf": adf_text,
    "--cb 5 --json": cb_json,
    "--cb 5 --eval --json": eval_json,
    "--cb_adf --json": adf_json,
    "--cb_adf --dsjson": adf_dsjson,
    "--cb 5 --dsjson": cb_dsjson,
}


def their_features(example):
    found, raw = Counter(), vowpalwabbit.pyvw.pylibvw.example
    for space in map(example.namespace, range(example.num_namespaces())):
        for at in range(raw.num_features_in(example, space)):
            index = raw.feature(example, space, at) // example.vw.get_stride() % (1 << BITS)
            found[index] += raw.feature_weight(example, space, at)
    return found


def their_costs(example, flags):
    if "--eval" in flags:
        return example.get_label(vowpalwabbit.LabelType.CONTEXTUAL_BANDIT_EVAL).cb_label.costs
    return example.get_label(vowpalwabbit.LabelType.CONTEXTUAL_BANDIT).costs


def their_event(examples, flags):
    """The row that we should write, and the features of its context and its candidates."""
    costs = [their_costs(each, flags) for each in examples]
    vectors = list(map(their_features, examples))
    ((place, label),) = [
        (at, each) for at, own in enumerate(costs) for each in own if each.cost < NO_COST
    ]
    row = {"reward": round(-label.cost, 6), "propensity": round(label.probability, 6)}
    if "--cb_adf" in flags:
        shared = bool(costs[0]) and costs[0][0].probability == -1
        row["action"] = place - shared + ("json" in flags)
        return row, [Counter()] * (not shared) + vectors
    row["action"] = label.action
    if len(costs[0]) > 1:
        row["candidates"] = [each.action for each in costs[0]]
    if "--eval" in flags:
        kind = vowpalwabbit.LabelType.CONTEXTUAL_BANDIT_EVAL
        row["eval_action"] = examples[0].get_label(kind).action
    return row, vectors


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("flags", FORMATS)
def test_we_read_what_vowpal_wabbit_reads(tmp_path, flags, seed):
    rng = random.Random(seed)
    events = [FORMATS[flags](rng) for _ in range(EVENTS)]
    text = ("\n\n" if flags == "--cb_adf" else "\n").join(events)
    (file := tmp_path / "events").write_text(text, newline=["\n", "\r\n"][seed], encoding="utf-8")
    read = nbreplay.import_dsjson if "json" in flags else nbreplay.import_vw
    rows = pl.read_parquet(read(file, tmp_path / "log", hash_width=WIDTH).path).to_dicts()

    workspace = vowpalwabbit.Workspace(f"{flags} --noconstant --quiet -b {BITS}")
    ours, theirs = [], []
    for event, row in zip(events, rows, strict=True):
        parsed = workspace.parse(event)
        expected, vectors = their_event(parsed if isinstance(parsed, list) else [parsed], flags)
        assert {name: row[name] for name in expected} == expected, event
        ours += [row["context"][1:], *row.get("arm_features", ())]
        theirs += vectors
        assert len(ours) == len(theirs), event

    # The two hashes differ, so each feature is known by its values in all of the log's vectors.
    indices = {index for vector in theirs for index in vector}
    their_columns = [[vector[index] for vector in theirs] for index in indices]
    assert filled(np.array(ours).T) == filled(np.array(their_columns))


def filled(columns):
    return sorted(columns[columns.any(axis=1)].round(4).tolist())
