"""A feature keeps its signal, or a message names it and the value that takes the signal away."""

import json

import numpy as np
import polars as pl
import pytest

import nbreplay
from tests.helpers import one, warned

OPTIONS = {"features": ["x"], "logging": "uniform"}


def signed(rows=1000, seed=0):
    """Action 1 pays where x is over 0, and action 0 elsewhere."""
    rng = np.random.default_rng(seed)
    x, action = rng.normal(size=rows).round(5), rng.integers(2, size=rows)
    return pl.DataFrame({"x": x, "action": action, "reward": 1 * (action == (x > 0))})


def with_cell(log, value, row=700):
    return log.with_columns(x=log["x"].cast(type(value)).scatter(row, value))


def messages(log, **options):
    """Those of `evaluate`, which `inspect` must give too."""
    found = nbreplay.evaluate(log, "linucb", **options).log.warnings
    findings = [each.message for each in nbreplay.inspect(log, **options).findings]
    assert set(found) <= set(findings)
    return " ".join(found)


@pytest.mark.parametrize("value", [1e9, -3.4e38, 9999.0])
def test_an_outlier_is_named(value):
    log = with_cell(signed(), value)
    named = f"has nearly all of its variance in 1 of its 1,000 rows: it reaches {value:g},"
    assert f"'x' {named}" in messages(log, **OPTIONS)
    as_context = log.with_columns(context=pl.concat_list(pl.lit(1.0), "x"))
    assert f"'context' at place 1 {named}" in messages(as_context, logging="uniform")


@pytest.mark.slow
def test_an_outlier_outside_the_sample_is_named():
    log = with_cell(signed(450_000), 1e9, row=8_500)
    assert "in 1 of its 450,000 rows" in messages(log, **OPTIONS)


def test_an_outlier_among_items_or_training_rows_is_named():
    log = pl.DataFrame({"action": range(40), "reward": 1.0, "x": 0.5})
    items = pl.DataFrame({"action": range(40), "price": [1e7, *range(39)]})
    assert "item feature 'price' has nearly all" in messages(log, items=items, **OPTIONS)
    warm = with_cell(signed(seed=1), 1e9)
    (said,) = nbreplay.evaluate(signed(), "linucb", warm_start=warm, **OPTIONS).log.warnings
    assert "trained on: The feature 'x' has nearly all" in said


def test_skewed_and_sparse_features_get_no_warning():
    rng = np.random.default_rng(3)
    for x in (
        rng.lognormal(0, 2, 1000),
        np.arange(1000) == 7,
        rng.poisson(0.03, 1000),
        np.arange(1000),
    ):
        assert messages(signed().with_columns(x=x), **OPTIONS) == ""


def test_numbers_that_are_stored_as_text_are_named():
    assert "'x' is stored as text, and '12kg' is not" in messages(
        with_cell(signed(), "12kg"), **OPTIONS
    )
    assert "'x' is stored as text. So" in messages(with_cell(signed(), "0.5"), **OPTIONS)


def test_codes_get_no_warning(tmp_path):
    few, many = (
        signed().with_columns(x=(pl.int_range(1000) % n + 100).cast(str)) for n in (30, 300)
    )
    assert messages(few, **OPTIONS) == ""
    assert "'x' is stored as text" in messages(many, **OPTIONS)
    assert messages(many.cast({"x": pl.Categorical}), **OPTIONS) == ""
    written = nbreplay.import_table(many.cast({"x": int}), tmp_path / "log", text=["x"], **OPTIONS)
    assert messages(written.path) == "" and pl.read_parquet(written.path)["x"].dtype == pl.String


def as_mixed_sources(tmp_path, cell):
    """The log with one cell of text: as JSON Lines, a dict, a pandas frame, and two files."""
    log = signed()
    columns = log.to_dict(as_series=False)
    columns["x"][700] = cell
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "parts").mkdir()
    log.head(700).write_parquet(tmp_path / "parts/1.parquet")
    with_cell(log, cell).slice(700).write_parquet(tmp_path / "parts/2.parquet")
    return (
        tmp_path / "log.jsonl",
        columns,
        log.to_pandas().assign(x=columns["x"]),
        tmp_path / "parts",
    )


def test_a_quoted_number_among_numbers_is_a_number(tmp_path):
    expected = one(signed(), "linucb", **OPTIONS)
    lines, *others = as_mixed_sources(tmp_path, str(signed()["x"][700]))
    for log in (nbreplay.import_table(lines, tmp_path / "log").path, *others):
        assert one(log, "linucb", **OPTIONS) == expected


def test_a_word_among_numbers_is_refused_by_name(tmp_path):
    lines, *others = as_mixed_sources(tmp_path, "tall")
    for log in (lines, *others):
        with pytest.raises(nbreplay.InputError, match=r"column 'x', at row (700|0),.*'tall'"):
            nbreplay.import_table(log, tmp_path / "log", **OPTIONS)
    for log in others:
        with pytest.raises(nbreplay.InputError, match=r"column 'x'.*'tall'"):
            one(log, "linucb", **OPTIONS)


@pytest.mark.parametrize("count", [2, 80])
def test_categories_that_a_saved_policy_never_saw_are_named(tmp_path, count):
    def run(seed, spelling, item, **options):
        log = signed(seed=seed).with_columns(x=spelling + (pl.int_range(1000) % count).cast(str))
        items = pl.DataFrame({"action": [0, 1], "kind": [item, "hat"]})
        return one(log, options.pop("policy", []), items=items, **OPTIONS, **options)

    run(0, "f", "shoe", policy="linucb", save_policy=(file := tmp_path / "policy"))
    assert not warned(run(1, "f", "shoe", load_policy=file), "never saw")
    changed = run(1, "F", "boot", load_policy=file)
    assert warned(changed, "feature 'x' are categories that it never saw in training, such as 'F0'")
    assert warned(changed, "50% of the values of the item feature 'kind'")
