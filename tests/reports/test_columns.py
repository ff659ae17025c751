"""Columns with odd names and odd values, through a run and its reports."""

import json
import math
from datetime import date, time, timedelta
from decimal import Decimal

import duckdb
import numpy as np
import polars as pl
import pytest

import nbreplay
from tests.helpers import cli, random_log

NAMES = ["", "^k$", "*", 'a"b', "it's", "Size", "size", "row", "run", "label", "policy", "<b>"]
NAMES += ["trace", "users", "repeat", "regret", "rows", "start"]


def with_columns(frame, names):
    """The n-th column has n + 2 values, so that a report shows which one it grouped by."""
    columns = {name: np.arange(frame.height) % (at + 2) for at, name in enumerate(names)}
    return pl.DataFrame(frame.to_dict() | columns)


def sizes_by(run, by, **options):
    found = nbreplay.report(run, by, **options)
    return {group[found.by]: group["rows"] for group in found.to_dict()["groups"]}


@pytest.mark.slow
def test_any_column_of_the_log_can_be_reported_on(save, tmp_path):
    log, run = save(with_columns(random_log(), NAMES)), tmp_path / "run"
    assert nbreplay.evaluate(log, "uniform", out=run) == nbreplay.evaluate(log, "uniform")
    for at, name in enumerate(NAMES):
        assert set(sizes_by(run, name or "column_4")) == set(range(at + 2)), name
    assert "start" not in nbreplay.report(run, "time").groups
    assert nbreplay.explain(run, 3).stored_row == 3
    for form in ("table", "csv", "json"):
        assert "^k$" in cli("query", run, "FROM log LIMIT 2", "--format", form).stdout
    nbreplay.export(run, tmp_path / "all.duckdb")
    with duckdb.connect(tmp_path / "all.duckdb") as database:
        largest = database.sql('SELECT max(column_4), max("^k$"), max("*"), max(size_) FROM log')
        assert largest.fetchall() == [(1, 2, 3, 7)]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["", "^k$", "*"])
def test_the_page_names_the_groups_of_any_column(name, tmp_path):
    log = random_log(rows=3000).with_columns(reward=(pl.col("action") > 0).cast(float))
    nbreplay.evaluate(with_columns(log, [name]), "constant,action=0", out=tmp_path / "run")
    nbreplay.report_html(tmp_path / "run", page := tmp_path / "page.html", by=name)
    assert page.read_text().count(">hurt</span>") == 2


@pytest.mark.slow
def test_any_column_of_the_users_can_be_reported_on(tmp_path):
    nbreplay.evaluate(random_log(users=20), "uniform", out=tmp_path / "run")
    users = with_columns(pl.DataFrame({"user": range(20)}), NAMES)
    for at, name in enumerate(NAMES):
        assert set(sizes_by(tmp_path / "run", name, users=users)) == set(range(at + 2)), name


@pytest.mark.slow
def test_missing_and_infinite_values_are_in_no_range(tmp_path):
    odd = [math.nan] * 150 + [None] * 110 + [math.inf] * 30 + [-math.inf] * 10
    columns = {"many": odd + [float(n) for n in range(100)], "few": odd + [1.0] * 100}
    nbreplay.evaluate(random_log().hstack(pl.DataFrame(columns)), "uniform", out=tmp_path / "run")
    apart = {None: 260, "inf": 30, "-inf": 10}
    halves = {"0.0 to 49.0": 50, "50.0 to 99.0": 50}
    assert sizes_by(tmp_path / "run", "many", bins=2) == apart | halves
    assert sizes_by(tmp_path / "run", "few") == apart | {"1.0": 100}


@pytest.mark.slow
@pytest.mark.parametrize(
    "value", ["a", True, Decimal("1.5"), date(2024, 5, 6), time(7, 8), timedelta(hours=2)], ids=repr
)
def test_missing_values_of_any_type_are_a_group(value, tmp_path):
    log = random_log().with_columns(kind=pl.Series([value] * 300 + [None] * 100))
    nbreplay.evaluate(log, "uniform", out=tmp_path / "run")
    printed = cli("report", tmp_path / "run", "--by", "kind", "--format", "json").stdout
    sizes = {group["kind"] is None: group["rows"] for group in json.loads(printed)["groups"]}
    assert sizes == {False: 300, True: 100}
    assert cli("report", tmp_path / "run", "--by", "kind", "--format", "csv").exit_code == 0
