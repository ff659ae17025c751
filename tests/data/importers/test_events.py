"""Vowpal Wabbit's text, dsjson and Yahoo's R6."""

import gzip
import json
import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nbreplay
from nbreplay.data.importers.lines import bucket
from tests.helpers import cli, one, refusal, shared

WIDTH = 16
REAL = {
    "rcv1_raw_cb_small.vw.gz": (1000, 2, 0.477),
    "cb_load.dat": (113, 7, -0.362832),
    "explore_eval_egreedy.dat.gz": (50, 9, -0.58),
    "cb_test_medium.ldf": (10, 3, 0.5),
    "dsjson_cb.json": (23, 4, -0.521739),
    "dsjson_cb_default_ns.json": (4, 4, -0.5),
    "cb_simple_pdrop.json": (1, 2, -1),
}


@pytest.mark.parametrize("name", REAL)
def test_real_files_have_their_counts_and_costs(tmp_path, name):
    kind, log = "dsjson" if name.endswith("json") else "vw", tmp_path / "log"
    printed = cli("import", kind, shared(f"data/formats/{name}"), "-o", log).stdout
    found = nbreplay.evaluate(log, ["linucb", "logged"]).log
    assert (found.rows, found.actions, -found.mean_reward) == pytest.approx(REAL[name], abs=1e-6)
    assert ("5 events without a label" in printed) == (name == "cb_test_medium.ldf")
    if "pdrop" in name:
        assert pl.read_parquet(log)["weight"][0] == pytest.approx(10)


features = st.dictionaries(
    st.text("abcxyzé=.", min_size=1, max_size=4), st.integers(-9, 9), max_size=3
)
events = st.lists(
    st.fixed_dictionaries(
        {
            "context": features,
            "arms": st.lists(features, min_size=2, max_size=4),
            "place": st.integers(0, 1),
            "cost": st.floats(-100, 100),
            "probability": st.floats(0.001, 1),
        }
    ),
    min_size=1,
    max_size=4,
)


def words(values):
    return " ".join(f"{name}:{value}" for name, value in values.items())


def as_cb(event):
    offers = [str(at + 1) for at in range(len(event["arms"]))]
    offers[event["place"]] += f":{event['cost']}:{event['probability']}"
    return f"{' '.join(offers)} 'tag |s {words(event['context'])}\n"


def as_cb_adf(event):
    lines = [f"|s {words(arm)}" for arm in event["arms"]]
    lines[event["place"]] = f"0:{event['cost']}:{event['probability']} {lines[event['place']]}"
    return "\n".join([f"shared |s {words(event['context'])}", *lines, "\n"])


def as_dsjson(event):
    label = {"_label_cost": event["cost"], "_label_probability": event["probability"]}
    context = {"s": event["context"], "_multi": [{"s": [arm]} for arm in event["arms"]]}
    return json.dumps(label | {"_labelIndex": event["place"], "c": context}) + "\n"


def as_r6(event):
    def six(values):
        return " ".join(f"{at}:{sum(values.values()) * at}" for at in (2, 3, 4, 5, 6, 1))

    pool = "".join(f" |{70 + at} {six(arm)}" for at, arm in enumerate(event["arms"]))
    head = f"1241000000 {70 + event['place']} {int(event['cost'] < 0)}"
    return f"{head} |user {six(event['context'])}{pool}\n"


WRITERS = {"cb": as_cb, "cb_adf": as_cb_adf, "dsjson": as_dsjson, "r6": as_r6}


def imported(kind, file, **options):
    log = file.with_name("log")
    if kind == "r6":
        return nbreplay.import_r6(file, log, **options)
    read = nbreplay.import_dsjson if kind == "dsjson" else nbreplay.import_vw
    return read(
        file, log, hash_width=WIDTH, **options, **({} if kind == "dsjson" else {"kind": kind})
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", WRITERS)
@given(events=events)
def test_a_log_written_out_and_imported_is_the_same_log(tmp_path_factory, kind, events):
    file = tmp_path_factory.mktemp("events") / "events.gz"
    file.write_bytes(gzip.compress("".join(map(WRITERS[kind], events)).encode()))

    def vector(values):
        if kind == "r6":
            return [sum(values.values()) * at for at in range(1, 7)]
        places = [bucket("/s" if kind == "dsjson" else "s", name, WIDTH) for name in values]
        return np.bincount(places, list(values.values()), WIDTH).tolist()

    first = {"cb": 1, "cb_adf": 0, "dsjson": 1, "r6": 70}[kind]
    rows = pl.read_parquet(imported(kind, file).path).to_dicts()
    for row, event in zip(rows, events, strict=True):
        assert row["candidates"] == [first + at for at in range(len(event["arms"]))]
        assert row["action"] == first + event["place"]
        assert row["reward"] == (event["cost"] < 0 if kind == "r6" else -event["cost"])
        assert row["propensity"] == (
            1 / len(event["arms"]) if kind == "r6" else event["probability"]
        )
        assert row["context"] == [1] * (kind != "r6") + vector(event["context"])
        assert row.get("arm_features", arms := list(map(vector, event["arms"]))) == arms
        assert "arm_features" in row or kind == "cb" or not np.any(arms)


@pytest.mark.slow
@pytest.mark.parametrize("kind", WRITERS)
@given(events=events, data=st.data())
def test_a_damaged_line_is_named_or_harmless(tmp_path_factory, kind, events, data):
    sound = "".join(map(WRITERS[kind], events)).encode()
    at = data.draw(st.integers(0, len(sound) - 2))
    junk = data.draw(
        st.sampled_from([b"", b"|", b":", b"\xff", b"nan", b"1e999", b" -", b"[", b"\0"])
    )
    cut = data.draw(st.integers(0, min(12, sound.index(b"\n", at) - at)))
    file = tmp_path_factory.mktemp("events") / "events"
    file.write_bytes(sound + sound[:at] + junk + sound[at + cut :] + sound)
    try:
        assert imported(kind, file).rows >= 2 * len(events)
    except nbreplay.InputError as error:
        line = int(re.match(rf"{re.escape(str(file))}, line (\d+): ", str(error))[1])
        assert 0 <= line - (sound + sound[:at]).count(b"\n") - 1 <= 5 * (kind == "cb_adf")
        assert list(file.parent.iterdir()) == [file]


def test_r6b_and_skipping_damaged_lines(tmp_path):
    good = "1317000000 id-8002 1 |user 1 9 136 |id-8001 |id-8002\n"
    (file := tmp_path / "day").write_text(good * 3 + good.replace("136", "137") + good[:18])
    assert "line 4: a feature is not one of" in refusal(
        "import", "r6", file, "-o", tmp_path / "log"
    )
    written = imported("r6", file, on_invalid="skip")
    assert written.rows == 3 and "lacks 2 invalid rows" in written.warnings[0]
    row = pl.read_parquet(written.path).row(0, named=True)
    assert (np.flatnonzero(row["context"]).tolist(), row["action"]) == ([0, 8, 135], "id-8002")
    assert one(written.path, "linucb").accepted >= 0


def test_cb_lines_without_offers_offer_every_action(tmp_path):
    (file := tmp_path / "cb").write_bytes(
        b"\xef\xbb\xbf3:1:0.5 |a:2 x y:3\r\n\r\n1 2:0:0.5 t| x\r\n| x\r\n"
    )
    written = nbreplay.import_vw(file, tmp_path / "log")
    rows = pl.read_parquet(written.path)
    assert rows["candidates"].to_list() == [[1, 2, 3], [1, 2]]
    assert sorted(filter(None, rows["context"][0])) == [1, 2, 6]
    assert "Left out: 1 events without a label." in written.notes


@pytest.mark.parametrize(
    ("kind", "text", "cause"),
    [
        ("dsjson", '{"c":' + "[" * 100_000, "deeper than 32"),
        (
            "dsjson",
            '{"_label_cost":0,"_label_probability":1,"_labelIndex":0,"c":{"_multi":[{}],"a":'
            + "[" * 40
            + "]" * 40
            + "}}",
            "deeper than 32",
        ),
        ("dsjson", '{"_skipLearn":true}', "never shown"),
        ("vw", "0:0:1 | a\n" + "| a\n" * 200_000, "over 100,000 actions"),
        ("vw", "1:0:1 | " + "a" * (1 << 24), "which is the limit"),
        ("vw", "999999999:0:1 | a", "from 1 to 100,000"),
        ("vw", "1:0:1.5 | a", "outside (0, 1]"),
        ("vw", "shared | a\n0:0:0.5 | b\n\n| c", "line 2: its only candidate"),
        ("r6", "", "it is empty"),
    ],
    ids=range(9),
)
def test_limits_and_faults_are_refused(tmp_path, kind, text, cause):
    (file := tmp_path / "events").write_text(text.replace('{"c":[', '{"c":{"a":['))
    assert cause in refusal("import", kind, file, "-o", tmp_path / "log")


def test_a_cut_off_gzip_file_is_refused(tmp_path):
    text = "".join(f"1:{cost}:0.5 | a\n" for cost in range(5000))
    (file := tmp_path / "cb.gz").write_bytes(gzip.compress(text.encode())[:-500])
    assert "Copy it again" in refusal("import", "vw", file, "-o", tmp_path / "log")
