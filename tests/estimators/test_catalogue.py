import json
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest

import nbreplay
from benchmarks.catalogue import POLICY, Catalogue
from nbreplay.data.schema import footer
from nbreplay.errors import InputError
from nbreplay.replay.engine.loop import Engine
from tests.helpers import one, shared, text_of, values, warned

ALIKE, UNLIKE = Catalogue(actions=40, categories=4), Catalogue(unseen=1, actions=12, categories=2)
ROLES = {"category_propensity": "category_propensity"}


def test_golden_values():
    expected = json.loads(shared("golden/beyond/expected.json").read_text())["catalogue.parquet"]
    expected = expected["peer"] | expected["specification"]
    found = one(
        shared("golden/beyond/catalogue.parquet"),
        "column,name=target_probs",
        estimators=[name.replace("_", "-") for name in expected],
        reward_model="column:predicted",
        category="category",
    )
    assert list(values(found).values())[:3] == pytest.approx(list(expected.values()), abs=1e-9)


def test_with_a_category_for_each_action_they_are_the_usual_estimators():
    pairs = {"mips": "ips", "sn-mips": "snips", "offcem": "dr", "sn-offcem": "sndr"}
    log = ALIKE.log(2000, 0).with_columns(own="action", same="propensity")
    options = {"category": "own", "map": {"category_propensity": "same"}}
    found = one(log, POLICY, estimators=[*pairs, *pairs.values()], **options).estimates
    for name, usual in pairs.items():
        assert vars(found[name]) == pytest.approx(vars(found[usual]))


def test_it_is_shown_beside_dr_with_its_assumption_and_never_ships_alone(tmp_path):
    options = {"items": ALIKE.items, "map": ROLES, "out": tmp_path / "run"}
    result = nbreplay.evaluate(ALIKE.log(20_000, 0), POLICY, estimators=["offcem"], **options)
    (found,) = result.results
    assert list(found.estimates) == ["offcem", "dr"]
    assert result.log.high < found.headline.low < ALIKE.truth < found.headline.high
    assert found.assumption_checks["offcem"].low < 0 < found.assumption_checks["offcem"].high
    assert "offcem the reward model is right about the differences" in text_of(result)
    assert "Nothing can be decided" in text_of(result)
    assert "Nothing can be decided" in text_of(nbreplay.report(tmp_path / "run"))


def test_the_check_warns_where_a_categorys_items_differ():
    options = {"items": UNLIKE.items, "map": ROLES, "estimators": ["dr", "mips", "offcem"]}
    found = one(UNLIKE.log(20_000, 0), POLICY, **options)
    assert warned(found, "Do not go by mips")
    assert warned(found, "Do not go by offcem")
    gap = found.estimates["dr"].value - found.estimates["offcem"].value
    assert found.assumption_checks["offcem"].value == pytest.approx(gap)


def test_the_gate_refuses_it_as_the_headline(tmp_path):
    ALIKE.log(500, 0).write_parquet(tmp_path / "log.parquet")
    ALIKE.items.write_parquet(tmp_path / "items.parquet")
    (config := tmp_path / "nbreplay.toml").write_text(
        f"""[[check]]
        name = "mine"
        baseline = "baseline"
        log = "log.parquet"
        policy = "{POLICY}"
        items = "items.parquet"
        estimators = ["offcem"]
        map = {{ category_propensity = "category_propensity" }}"""
    )
    with pytest.raises(InputError, match="cannot decide a check"):
        nbreplay.check(config, update=True)


def test_a_thin_dr_suggests_them_where_items_have_groups():
    log = ALIKE.log(400, 0)
    assert warned(one(log, POLICY, items=ALIKE.items), "dr,offcem,mips")
    assert not warned(one(log, POLICY, items=ALIKE.items.drop("group")), "offcem")


def test_without_groups_the_items_are_clustered():
    rng = np.random.default_rng(0)
    vectors = np.eye(3)[np.arange(9) % 3] + 0.01 * rng.normal(size=(9, 3))
    items = pl.DataFrame({"action": range(9), "x": vectors})
    log = pl.DataFrame({"action": np.arange(900) % 9}).with_columns(
        reward=pl.col("action") % 3 == 0
    )
    options = {"items": items, "logging": "uniform", "estimators": ["mips"]}
    found = one(log, "constant,action=3", **options)
    assert (found.headline.value, found.effective_sample_size) == pytest.approx((1, 300))
    assert one(log, "constant,action=3", category=1, **options).headline.value == pytest.approx(
        1 / 3
    )


def test_support_is_needed_only_for_each_category():
    odds = [0.5, 0.0, 0.5, 0.0]
    log = pl.DataFrame({"action": [0, 2] * 200, "reward": [1, 0] * 200, "propensity": 0.5})
    items = pl.DataFrame({"action": range(4), "group": ["a", "a", "b", "c"]})
    log, policies = log.with_columns(logging_probs=odds), ["constant,action=1", "constant,action=3"]
    alike, alone = nbreplay.evaluate(log, policies, items=items, estimators=["mips"]).results
    assert values(alike) == {"mips": 1, "dr": None}
    assert warned(alike, "comes from the others of their category")
    assert alone.headline.value is None


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"items": ALIKE.items}, "the role category_propensity"),
        ({"map": ROLES}, "the actions have no categories"),
        ({"map": ROLES, "category": "lacking"}, "no column 'lacking' for `category`"),
        ({"map": ROLES, "category": "row"}, "another category than an earlier row"),
        ({"map": ROLES, "category": "reward"}, "reward"),
        ({"map": ROLES, "items": ALIKE.items, "category": "x"}, "holds lists"),
        ({"map": ROLES, "items": ALIKE.items, "category": 0}, "from 1 to 40 clusters"),
        ({"map": {"category_propensity": "tiny"}, "items": ALIKE.items}, "less than the row"),
        ({"category": "row", "estimators": ["dr"]}, "`category` is for"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(InputError, match=words):
        one(
            ALIKE.log(2000, 0).with_row_index("row").with_columns(tiny=1e-9),
            POLICY,
            **{"estimators": ["mips"]} | options,
        )


def large_catalogue(rows=300, actions=10_050):
    rng = np.random.default_rng(0)
    items = pl.DataFrame({"action": range(actions), "x": rng.normal(size=actions)})
    action = rng.integers(actions, size=rows)
    mine = np.where(rng.random(rows) < 0.3, action, rng.integers(actions, size=rows))
    log = pl.DataFrame({"action": action, "mine": mine, "reward": rng.random(rows)})
    return log.with_columns(user=np.arange(rows) % 30), items.with_columns(
        group=(pl.col("action") % 7).cast(pl.String)
    )


def test_shortlists_of_a_large_catalogue_change_no_figure():
    log, items = large_catalogue()
    lists = pl.DataFrame(
        {"user": range(30), "actions": log["action"].to_numpy()[:90].reshape(3, 30).T}
    )
    options = {"items": items, "all_items": True, "logging": "uniform", "decisions": lists}
    policies = ["logged", "column,name=mine", "constant,action=5"]

    def figures():
        result = nbreplay.evaluate(log, policies, estimators=["dr", "offcem", "mips"], **options)
        found = [vars(e) for each in result.results for e in each.estimates.values()]
        return [*found, *map(vars, result.comparisons)]

    own, answers = Engine.shortlists, []
    with patch.object(Engine, "shortlists", lambda *given: answers.append(own(*given)) or False):
        with_all = figures()
    assert answers == [True]
    for short, full in zip(figures(), with_all, strict=True):
        assert short == pytest.approx(full)


def test_a_run_with_too_many_pairs_measures_regret_against_the_logger(tmp_path):
    log, items = large_catalogue()
    options = {"items": items, "all_items": True, "logging": "uniform"}
    with patch("nbreplay.data.log.MOST_PAIRS", 1):
        found = one(log, "column,name=mine", out=tmp_path / "run", **options)
        assert nbreplay.inspect(log, **options).actions == items.height
    trace = pl.read_parquet(tmp_path / "run" / "trace" / "**" / "*.parquet")
    assert trace["regret"].mean() == pytest.approx(log["reward"].mean() - found.headline.value)
    assert (trace["offered"] == items.height).all()
    assert trace["chosen"].equals(log["mine"], check_names=False)


def test_a_large_item_table_lies_beside_the_log(tmp_path):
    log, items = large_catalogue(actions=500)
    options = {"items": items, "all_items": True, "logging": "uniform"}
    with patch.object(footer, "_MOST_FOOTER_BYTES", 4000):
        nbreplay.import_table(log, tmp_path / "log.parquet", **options)
    (beside,) = set(tmp_path.iterdir()) - {tmp_path / "log.parquet"}
    expected = values(one(log, "column,name=mine", **options))
    assert values(one(tmp_path / "log.parquet", "column,name=mine")) == pytest.approx(expected)
    assert values(one(tmp_path, "column,name=mine")) == pytest.approx(expected)
    beside.unlink()
    with pytest.raises(InputError, match=beside.name):
        one(tmp_path / "log.parquet", "column,name=mine")
