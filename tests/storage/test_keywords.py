import pytest

import nbreplay
from nbreplay.storage.keywords import as_keywords
from tests.helpers import random_log, refusal


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("--holdout-by needs --holdout.", "`holdout_by` needs `holdout`."),
        ("Say --logging uniform, or not.", 'Say `logging="uniform"`, or not.'),
        (
            "Use --map action=COLUMN,reward=-cost.",
            'Use `map={"action": COLUMN, "reward": "-cost"}`.',
        ),
        ("Say --map position=.", 'Say `map={"position": ""}`.'),
        ("with --continuous LO HI.", "with `continuous=(LO, HI)`."),
        ("Try --features none or --floor 0.05.", "Try `features=[]` or `floor=0.05`."),
        ("--estimator dr,mips for --policy", '`estimators=["dr", "mips"]` for `policies`'),
        ("the log's --out RUN isn't there", "the log's `out=RUN` isn't there"),
    ],
)
def test_flags_become_keywords(flags, keywords):
    assert as_keywords(flags, ()) == keywords


@pytest.mark.parametrize(
    "text", ["column '--seed'", "a/--seed.csv", "a--seed", "`nbreplay check --update`", "(--cats)"]
)
def test_users_text_and_commands_stay(text):
    assert as_keywords(text, ()) == text


def test_a_keyword_is_spelled_as_the_function_spells_it():
    assert as_keywords("--metric, --price", ["metric", "prices"]) == "`metric`, `prices`"


def test_python_gets_keywords_and_the_command_line_keeps_its_flags(tmp_path):
    random_log().write_parquet(log := tmp_path / "log.parquet")
    for call in (nbreplay.evaluate, nbreplay.dry_run):
        with pytest.raises(nbreplay.InputError, match=r"^`holdout_by` needs `holdout"):
            call(log, "linucb", holdout_by="row")
    assert "--holdout-by needs --holdout" in refusal(
        "evaluate", log, "-p", "linucb", "--holdout-by", "row"
    )
