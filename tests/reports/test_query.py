"""SQL on runs, the export, and explaining a row."""

import json
import re

import duckdb
import numpy as np
import polars as pl
import pytest

import nbreplay
from nbreplay.estimators.intervals import padded_half_width
from nbreplay.reports.database import VIEWS, opened
from tests.environment import ROOT
from tests.helpers import Bench, cli, random_log, refusal


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("it's [a] *folder") / "day=1"
    log = random_log(users=12)
    nbreplay.evaluate(log, ["linucb,alpha=1", "lints", "uniform", "logged"], out=folder / "a")
    nbreplay.evaluate(log.cast({"user": pl.String}).head(100), "uniform", out=folder / "b")
    return folder / "a", folder / "b"


@pytest.mark.slow
def test_several_runs_are_queried_together(runs):
    sql = "SELECT run, sum(rows) AS rows FROM user_regret WHERE policy = 'uniform' GROUP BY 1"
    assert sorted(nbreplay.query(runs, sql).rows()) == [("a", 400), ("b", 100)]
    assert sorted(nbreplay.connect(runs).sql(sql).fetchall()) == [("a", 400), ("b", 100)]
    assert "given twice" in refusal("query", runs[0], runs[0], "SELECT 1")


@pytest.mark.slow
def test_every_format_holds_the_same_rows(runs, tmp_path):
    sql = "SELECT sum(row) a, 'nan'::DOUBLE b, [1.5e0] c, DATE '2024-01-02' d, 1 a FROM log"
    expected = [{"a": 79800, "b": None, "c": [1.5], "d": "2024-01-02", "a_1": 1}]
    assert json.loads(cli("query", runs[0], sql, "--format", "json").stdout) == expected
    assert cli("query", runs[0], sql, "--format", "csv").stdout.endswith("[1.5],2024-01-02,1\n")
    assert "79800" in cli("query", runs[0], sql).stdout
    many = "SELECT range AS n FROM range(150000)"
    for name, read in {
        "parquet": pl.read_parquet,
        "csv": pl.read_csv,
        "json": pl.read_json,
    }.items():
        assert cli("query", runs[0], many, "-o", tmp_path / f"rows.{name}").exit_code == 0
        assert read(tmp_path / f"rows.{name}")["n"].to_list() == list(range(150_000))
    assert "first 1,000 rows" in cli("query", runs[0], many).stdout
    assert cli("query", runs[0], f"{many} LIMIT 0", "--format", "json").stdout == "[]\n"
    assert "cluster_regret" in cli("query", runs[0], "SHOW TABLES").stdout
    assert "choice_regret" in cli("query", runs[0], "DESCRIBE trace").stdout


@pytest.mark.slow
def test_bad_sql_gets_one_message_and_leaves_no_file(runs, tmp_path):
    assert "user_regret" in refusal("query", runs[0], "FROM user_regrets")
    assert "syntax error" in refusal("query", runs[0], "SELEC 1")
    assert "is empty" in refusal("query", runs[0], "")
    late = "SELECT if(range < 140000, range, error('late')) FROM range(150000)"
    assert "late" in refusal("query", runs[0], late, "-o", tmp_path / "rows.csv")
    assert not list(tmp_path.iterdir())
    assert "Write it as 2GB" in refusal("report", runs[0], "--memory-limit", "lots")
    setting = "SELECT current_setting('autoinstall_known_extensions')"
    assert nbreplay.query(runs[0], setting).item() is False


@pytest.mark.slow
def test_the_export_stands_alone(runs, tmp_path):
    assert cli("export", *runs, "-o", tmp_path / "it's.duckdb").exit_code == 0
    assert [file.name for file in tmp_path.iterdir()] == ["it's.duckdb"]
    with duckdb.connect(tmp_path / "it's.duckdb", read_only=True) as connection:
        tables = connection.sql("SELECT table_name FROM duckdb_tables()").fetchall()
        assert {name for (name,) in tables} == set(VIEWS)
        assert connection.sql("SELECT count(*) FROM trace").fetchall()[0] == (1700,)


@pytest.mark.slow
def test_the_manual_has_every_column_of_every_view_and_its_queries_run(runs, tmp_path):
    page = (ROOT / "docs/sql.md").read_text()
    log = random_log(users=12).with_columns(country=pl.Series(["FR", "DE"] * 200))
    nbreplay.evaluate(log, ["linucb", "lints"], out=tmp_path / "run", repeats=2)
    with nbreplay.connect([tmp_path / "run", runs[0]]) as connection:
        for view in set(VIEWS) - {"log"}:
            (section,) = (s for s in page.split("\n### ") if f"`{view}`" in s.partition("\n")[0])
            for column in connection.sql(f"FROM {view}").columns[1:]:
                assert f"`{column}`" in section, (view, column)
        queries = re.findall(r"```sql\n(.*?)```", page, re.DOTALL)
        assert len(queries) >= 10
        for sql in queries:
            assert pl.DataFrame(connection.sql(sql)).height, sql


@pytest.mark.parametrize("policy", ["linucb,alpha=1", "lints"])
def test_explain_gives_the_scores_that_the_policy_had_at_that_row(runs, policy):
    bench = Bench(random_log(users=12), policy)
    bench.play(0, 50)
    choice, drawn = bench.choose(50, 51), bench.play(50, 51)
    estimate, bonus = (values[0] for values in list(vars(choice).values())[:2])
    outcome = cli("explain", runs[0], "--row", 50, "-p", policy, "--format", "json")
    (found,) = json.loads(outcome.stdout)["decisions"]
    actions = pl.DataFrame(found["actions"]).sort("action")
    assert actions["estimate"].to_list() == pytest.approx(estimate, rel=1e-6)
    assert actions["bonus"].to_list() == pytest.approx(bonus, rel=1e-6)
    assert (found["chosen"], found["accepted"]) == (drawn.chosen[0], drawn.accepted[0])
    assert found["explored"] == (estimate.argmax() != found["chosen"])
    assert actions["probability"].sum() == pytest.approx(1, abs=1e-5)
    logged = actions["probability"][int(bench.rows.logged[50])]
    assert logged == pytest.approx(drawn.probability[0], abs=0.03)


def test_explain_says_what_it_cannot_show(runs, tmp_path):
    assert "from 0 to 399" in refusal("explain", runs[0], "--row", 400)
    uniform = nbreplay.explain(runs[0], 3, policy="uniform").decisions[0]
    assert [(a["estimate"], round(a["probability"], 3)) for a in uniform.actions] == [
        (None, 0.333)
    ] * 3
    nbreplay.evaluate(random_log(actions=30), "lints", out=tmp_path / "run", explain_actions=2)
    found = nbreplay.explain(tmp_path / "run", 300)
    (decision,) = found.decisions
    assert {found.action, decision.chosen} <= {each["action"] for each in decision.actions}
    assert len(decision.actions) <= 4
    assert "--explain-actions 30" in repr(found)


def test_epsilon_greedy_explores_as_often_as_it_should(tmp_path):
    nbreplay.evaluate(random_log(6000), "epsilon-greedy,epsilon=0.3", out=tmp_path / "run")
    assert nbreplay.report(tmp_path / "run").summary["explored"].item() == pytest.approx(
        0.2, abs=0.02
    )
    nbreplay.evaluate(random_log(6000), "linucb", out=tmp_path / "run", force=True)
    assert (np.diff(nbreplay.report(tmp_path / "run", "time", bins=4).groups["bonus"]) < 0).all()


@pytest.mark.parametrize("z", [1.96, 3.0])
@pytest.mark.parametrize(("error", "row_effect"), [(0.1, 0.0), (0.0, 0.01), (0.02, 0.003)])
def test_sql_pads_an_interval_as_the_estimators_do(runs, error, row_effect, z):
    with opened(runs[0], None, None) as (connection, _):
        sql = "SELECT pad($1::DOUBLE, $2::DOUBLE, z := $3::DOUBLE)"
        (found,) = connection.execute(sql, [error**2, row_effect, z]).fetchone()
    assert found == pytest.approx(padded_half_width(error, row_effect, z), rel=1e-12)
