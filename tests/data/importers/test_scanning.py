"""The kernels that read blocks of events, against the parsers that read them one by one."""

import json
import random

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import nbreplay
from nbreplay.data.importers import lines
from nbreplay.data.importers.scanning import scanner, tokens
from nbreplay.errors import InputError
from nbreplay.kernels.jit import cached_kernel

pytestmark = pytest.mark.slow

NAMES = ["a", "tea", "x=1", "é", "f17", "#", "'q", "a^b", "0", "日本", "n\xa0b"]
ODD_VALUES = ["nan", "inf", "1e40", "+1", "", " 2", "red", "1_0", "0x1", "1e", "1.2.3", "1:2", "-"]


def number(rng):
    value = rng.gauss(0, 1) * 10 ** rng.randint(-9, 4)
    forms = [repr(value), f"{value:.3f}", f"{value:.18e}", f"{value:.2E}", str(round(value))]
    return rng.choice(forms)


def features(rng):
    def word():
        return rng.choice(NAMES) + rng.choice(["", f":{number(rng)}", ":.5", ":3."])

    def section():
        words = [rng.choice([word(), word(), f":{number(rng)}"]) for _ in range(rng.randint(0, 4))]
        if rng.random() < 0.01:
            words.append(f"odd:{rng.choice(ODD_VALUES)}")
        return f"|{rng.choice(['', 'user', 'u:0.5'])} " + rng.choice([" ", "  ", "\t"]).join(words)

    return rng.choice(["", " "]).join(section() for _ in range(rng.randint(1, 3)))


def label(rng, action):
    odd = rng.choice(["0", "1.5", "1.0000001", "x", "1e-320"])
    return f"{action}:{number(rng)}:{odd if rng.random() < 0.02 else rng.choice([0.5, 0.125])}"


def tag(rng):
    return rng.choice(["", "", "", "'id ", "'a:b", "id7", "7"]) if rng.random() < 0.97 else "x\t"


def cb(rng):
    words = [str(action) for action in rng.sample(range(1, 6), rng.randint(1, 3))]
    if rng.random() < 0.9:
        words[0] = label(rng, words[0])
    rng.shuffle(words)
    return f"{' '.join(words + ['2'] * (rng.random() < 0.03))} {tag(rng)}{features(rng)}\n"


def for_eval(rng):
    return f"{rng.randint(1, 5)} {cb(rng)}"


def cb_adf(rng):
    heads = [""] * rng.randint(1, 5)
    for _ in range(rng.choices([0, 1, 2], [5, 93, 2])[0]):
        heads[rng.randrange(len(heads))] = label(rng, 0) + " "
    heads = rng.choice([[], ["shared "], ["shared"]]) + heads
    rows = [head + tag(rng) * (head != "shared") + features(rng) for head in heads]
    rows += ["# a remark"] * (rng.random() < 0.02)
    return "\n".join(rows) + rng.choice(["\n\n", "\n \n\n"])


def members(rng, depth=0):
    def value():
        scalars = [rng.gauss(0, 9), rng.randint(-2, 2), True, False, None, rng.choice(NAMES)]
        scalars += ['a "b"\t\\|c:d  e', "😀" if rng.random() < 0.1 else "€"]
        nested = rng.random() < 0.3 and depth < 3
        if nested and rng.random() < 0.5:
            return members(rng, depth + 1)
        return [value() for _ in range(rng.randint(0, 3))] if nested else rng.choice(scalars)

    keys = rng.sample([*NAMES, "", "_text", "_note"], rng.randint(0, 4))
    keys += [rng.choice(["_tag", "_Label", "_slots", "__aid", "p", "c"])] * (rng.random() < 0.02)
    return {key: value() for key in keys}


def json_event(rng, dsjson, candidates=True):
    count = rng.randint(1, 4)
    context, marks = members(rng), {}
    if candidates:
        tags = rng.choice([[], ["x", "é", "7", "y"], ["x", "y", "x", ""]])
        offers = [members(rng) for _ in range(count)]
        for offer, name in zip(offers, tags, strict=False):
            offer["_tag"] = name
        context = dict(rng.sample([*context.items(), ("_multi", offers)], len(context) + 1))
    if rng.random() < 0.95:
        marks = {"_label_cost": rng.gauss(0, 1), "_label_Probability": rng.choice([0.5, 1])}
        marks["_label_Action"] = rng.randint(1, count + (rng.random() < 0.05))
        if candidates and rng.random() < 0.5:
            marks["_labelIndex"] = rng.randrange(count)
    if rng.random() < 0.1:
        marks["_skipLearn"] = rng.choice([True, False, 1])
    event = marks | context
    if dsjson:
        time = f"2026-03-01T10:00:{rng.randrange(60):02}.1234567{rng.choice(['Z', '+01:00', ''])}"
        event = marks | {"Timestamp": time, "EventId": f"e{rng.random()}", "c": context}
        event |= {"a": [1, 2], "o": [members(rng)], "pdrop": rng.choice([0, 0, 0.25, 0.5, 1])}
    layout = rng.choice([(",", ":"), (", ", ": "), (" ,\t", " : ")])
    return json.dumps(event, ensure_ascii=rng.random() < 0.5, separators=layout) + "\n"


def r6(rng, has_values):
    def section():
        if has_values:
            return " ".join(f"{at}:{rng.random():.6f}" for at in (2, 3, 4, 5, 6, 1))
        return " ".join(map(str, sorted(rng.sample(range(1, 137), 4))))

    pool = [f"id-{each}" for each in rng.sample(range(9), 3)]
    articles = "".join(f" |{name} {section() * has_values}" for name in pool)
    head = f"{1241000000 + rng.randrange(9)} {pool[1]} {rng.randrange(2)}"
    return f"{head} |user {section()}{articles}\n"


FORMATS = {
    "cb": (nbreplay.import_vw, {"kind": "cb"}, cb),
    "eval": (nbreplay.import_vw, {"kind": "eval"}, for_eval),
    "cb_adf": (nbreplay.import_vw, {"kind": "cb_adf"}, cb_adf),
    "sparse": (nbreplay.import_vw, {"kind": "cb_adf", "sparse": True}, cb_adf),
    "json": (nbreplay.import_dsjson, {}, lambda rng: json_event(rng, False)),
    "numbered": (nbreplay.import_dsjson, {}, lambda rng: json_event(rng, False, False)),
    "dsjson": (nbreplay.import_dsjson, {"sparse": True}, lambda rng: json_event(rng, True)),
    "r6a": (nbreplay.import_r6, {}, lambda rng: r6(rng, True)),
    "r6b": (nbreplay.import_r6, {}, lambda rng: r6(rng, False)),
}


def damaged(rng, text):
    """With one byte lost, doubled or changed."""
    data, at = text.encode(), rng.randrange(len(text))
    other = bytes([rng.choice(b' :|"{}[],\\-.e0_\t\r\xff')])
    return data[:at] + rng.choice([b"", data[at : at + 1] * 2, other]) + data[at + 1 :]


@pytest.fixture
def both(tmp_path, monkeypatch):
    """Imports a file by the parser alone, and then with the kernel. Gives the share it scanned."""

    def outcome(function, file, options):
        try:
            written = function(file, tmp_path / "log", **options)
        except InputError as error:
            return str(error), pl.DataFrame()
        found = written.rows, written.warnings, sorted(written.notes)
        return found, pl.read_parquet(tmp_path / "log")

    def compare(function, data, **options):
        (file := tmp_path / "events").write_bytes(data)
        monkeypatch.setattr(scanner, "PARSED_BYTES", 1 << 60)
        parsed, expected = outcome(function, file, options)
        monkeypatch.setattr(scanner, "PARSED_BYTES", 0)
        monkeypatch.setattr(scanner, "SHORTEST_BLOCK", 1)
        monkeypatch.setattr(lines, "BLOCK_BYTES", 1 << 13)
        scanned, make = [], scanner.Scanner._block
        with monkeypatch.context() as patch:
            patch.setattr(scanner.Scanner, "_block", lambda *a: _noted(scanned, make(*a)))
            found, rows = outcome(function, file, options)
        assert found == parsed
        assert_frame_equal(rows, expected, check_exact=True)
        return parsed, sum(scanned) / max(rows.height, 1)

    return compare


def _noted(counts, block):
    counts.append(block.frame.height)
    return block


@pytest.mark.parametrize("name", FORMATS)
def test_the_kernel_gives_the_parsers_rows_and_counts_on_sound_and_damaged_events(both, name):
    (function, options, event), rng = FORMATS[name], random.Random(name)
    events = [event(rng) for _ in range(900)]
    data = b"".join(damaged(rng, e) if rng.random() < 0.15 else e.encode() for e in events[1:])
    (rows, _, _), share = both(function, events[0].encode() + data, on_invalid="skip", **options)
    assert rows > 250
    assert share > 0.2


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_fault_after_scanned_blocks_is_named_by_its_line(both, ending):
    event = "shared | a\n0:1:0.5 | b\n| c\n\n"
    text = "\ufeff" + event * 999 + event.replace("0.5", "7") + event
    message, _ = both(nbreplay.import_vw, text.replace("\n", ending).encode())
    assert "line 3998: the probability is outside" in message


def test_a_null_byte_is_refused_in_scanned_text_too(both):
    message, _ = both(nbreplay.import_vw, b"1:1:0.5 | a\n" * 3000 + b"1:1:0.5 | \0\n2:1:0.5 | b\n")
    assert "line 3001: this is not UTF-8" in message


def test_a_chosen_candidate_that_is_always_first_is_noticed_in_blocks(both):
    text = "".join(f"0:1:0.5 | a{n % 7}\n| b{n % 5}\n\n" for n in range(600)).encode()
    for sparse in (False, True):
        (_, warnings, _), share = both(nbreplay.import_vw, text, sparse=sparse)
        assert any("numbered by their features" in each for each in warnings)
        assert share > 0.9


def test_the_densest_text_fits_the_kernels_arrays(both):
    event = "0:1:0.5 |\n" + "|\n" * 4000 + "\n"
    assert both(nbreplay.import_vw, event.encode() * 12, sparse=True)[1] > 0


@cached_kernel
def read_numbers(data, out):
    at = 0
    for place in range(len(out)):
        at, out[place] = tokens.read_number(data, at, False)
        at += 1


def test_numbers_are_rounded_as_python_rounds_them():
    rng = random.Random(0)
    texts = [number(rng) for _ in range(200_000)]
    texts += ["9007199254740993", "9007199254740992.5", "0.000", "-0", "1e22", "1e-44", "1" * 19]
    found = np.zeros(len(texts))
    read_numbers(np.frombuffer(f"{' '.join(texts)}\n".encode(), np.uint8), found)
    assert found.tolist() == list(map(float, texts))
