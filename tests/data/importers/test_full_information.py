"""`import table --full-information`, in the wide form and in the long one."""

import polars as pl
import pytest

import nbreplay
from tests.helpers import cli, needs_embedding_model, one, refusal, shared

WIDE = "topic,a,b,a_tokens,b_tokens\nx,1,0,10,1\ny,,1,,2\nx,0.5,0.25,30,3\n"
LONG = (
    "prompt,topic,model,score,tokens\n"
    "p,x,a,1,10\nq,y,b,1,2\nr,x,b,0.25,3\np,x,b,0,1\nq,y,a,,\nr,x,a,0.5,30\n"
)
AS_WIDE = ["--full-information", "a,b", "--per-action", "*_tokens"]
AS_LONG = ["--full-information", "prompt", "--map", "action=model,reward=score"]


@pytest.fixture
def command(tmp_path):
    def words(text, *flags):
        (tmp_path / "in.csv").write_text(text)
        return ["import", "table", tmp_path / "in.csv", "-o", tmp_path / "log.parquet", *flags]

    return words


@pytest.mark.parametrize(
    ("text", "flags"),
    [(WIDE, AS_WIDE), (LONG, AS_LONG), ("Scores\n" + WIDE.upper().replace(",", ";"), AS_WIDE)],
)
def test_both_forms_give_the_same_table(command, tmp_path, text, flags):
    done = cli(*command(text, *flags, "--map", "costs=tokens", "--features", "topic"))
    assert "Wrote 3 rows with 2 actions" in done.stdout
    assert "1 empty cells" in done.stdout or "1 rows without a reward" in done.stdout
    log = tmp_path / "log.parquet"
    assert not {"action", "reward"} & set(pl.read_parquet_schema(log))
    assert one(log, "constant,action=b", price=0).headline.value == pytest.approx(1.25 / 3)
    uniform = one(log, "uniform", price=0, metrics="tokens")
    assert uniform.headline.value == pytest.approx((0.5 + 1 + 0.375) / 3)
    assert uniform.metrics["tokens"].headline.value == pytest.approx((5.5 + 2 + 16.5) / 3)
    assert one(log, "constant,action=a").unsupported == pytest.approx(1 / 3)


def test_a_cost_can_be_the_reward(command, tmp_path):
    assert cli(*command(LONG, *AS_LONG[:3], "action=model,reward=-tokens")).exit_code == 0
    assert one(tmp_path / "log.parquet", "constant,action=b").headline.value == -2


def test_a_prompt_may_span_the_frames_of_a_long_table(tmp_path):
    rows = pl.int_range(60_000, eager=True)
    long = pl.DataFrame({"id": rows % 20_000, "action": rows // 20_000, "reward": rows % 7})
    nbreplay.import_table(long, tmp_path / "log.parquet", full_information="id")
    table = pl.read_parquet(tmp_path / "log.parquet")
    assert table["id"].to_list() == list(range(20_000))
    assert table["reward"].to_list() == [
        [(i + k * 20_000) % 7 for k in range(3)] for i in range(20_000)
    ]


@pytest.mark.parametrize(
    ("text", "flags", "words"),
    [
        (WIDE, ["--full-information", "a"], "column of each action"),
        (WIDE, ["--full-information", "a,c"], "no column 'c'"),
        (WIDE, ["--full-information", "a,topic"], "'topic', at row 1 below the header"),
        (WIDE + "z,1,#DIV/0!,1,1\n", AS_WIDE, "'b', at row 4 below the header"),
        (LONG + "s,y,a,0,many\n", [*AS_LONG, "--map", "costs=tokens"], "row 7 below the header"),
        ("x,y,action,reward\n1,2,a,0\n", ["--full-information", "x,y"], "goes with --map"),
        (WIDE, [*AS_WIDE[:3], "tokens"], "with * for the action"),
        (WIDE, [*AS_WIDE[:3], "*_ms"], "no column 'a_ms'"),
        (WIDE, AS_WIDE[2:], "--per-action needs"),
        (WIDE, [*AS_WIDE, "--slates"], "takes no --slates"),
        (WIDE, [*AS_WIDE, "--features", "tokens"], "differs by action"),
        (WIDE + "z,,,,\n", AS_WIDE, "lists no action (first at row 4 below the header"),
        (WIDE + "z,1,inf,1,1\n", AS_WIDE, "row 4 below the header"),
        (WIDE + "z,1,1,,1\n", [*AS_WIDE, "--map", "costs=tokens"], "'tokens' holds a null"),
        (LONG + "q,y,b,0,2\n", AS_LONG, "comes twice for one prompt (first at row 7 below"),
        (LONG + ",y,b,0,2\n", AS_LONG, "'prompt' is null (first at row 7 below"),
        (LONG + "s,y,,0,2\n", AS_LONG, "'model' is null (first at row 7 below"),
        (LONG, ["--full-information", "score", *AS_LONG[2:]], "identify a prompt"),
        (LONG, [*AS_LONG, "--features", "tokens"], "differs by action"),
    ],
)
def test_a_bad_table_is_refused(command, tmp_path, text, flags, words):
    assert words in refusal(*command(text, *flags))
    assert [each.name for each in tmp_path.iterdir()] == ["in.csv"]


def test_items_and_users_join_a_table(command, tmp_path):
    (tmp_path / "items.csv").write_text("model,size\na,70\nb,7\n")
    (tmp_path / "users.csv").write_text("topic,age\nx,30\ny,40\n")
    tables = ["--items", tmp_path / "items.csv", "--users", tmp_path / "users.csv"]
    flags = [*AS_LONG, *tables, "--map", "user=topic", "--features", "age"]
    assert cli(*command(LONG, *flags)).exit_code == 0
    assert one(tmp_path / "log.parquet", "hierarchical-ucb").headline.value is not None


@pytest.mark.slow
def test_actions_that_are_texts_are_embedded(tmp_path):
    needs_embedding_model()
    prompts = ["Think step by step.", "Answer, in one word."]
    log = pl.DataFrame({"prompt": prompts * 5, "reward": [1, 0] * 5, "propensity": 0.5})
    file = tmp_path / "log.parquet"
    pl.DataFrame({"prompt": [*prompts, "Be brief."]}).write_csv(listed := tmp_path / "prompts.csv")
    options = {"items": listed, "all_items": True, "embed": "prompt", "embed_dims": 8}
    assert nbreplay.import_table(log, file, map={"action": "prompt"}, **options).actions == 3
    assert one(file, "constant,action=Be brief.").guess is not None
    (found,) = nbreplay.bench("search", "linucb", source=file, seeds=1).results
    assert found.best_found.actions == prompts[:1]


def test_the_two_public_tables_have_their_known_values(tmp_path):
    models, file = ["mixtral_8x7b", "gpt_4"], tmp_path / "log.parquet"
    nbreplay.import_table(
        shared("data/language-models/mmlu.parquet"), file, full_information=models
    )
    found = nbreplay.evaluate(file, [f"constant,action={each}" for each in models]).results
    assert [round(each.headline.value, 6) for each in found] == [0.680815, 0.805797]
    alpaca = shared("data/language-models/alpaca-eval.parquet")
    roles = {"action": "model", "reward": "win"}
    nbreplay.import_table(alpaca, file, full_information="instruction", map=roles)
    best = one(file, "constant,action=FuseChat-Gemma-2-9B-Instruct")
    assert round(best.headline.value, 6) == 0.704971
