"""`--embed`, with the real all-MiniLM-L6-v2, which is downloaded once."""

import numpy as np
import polars as pl
import pytest

import nbreplay
from tests.helpers import cli, needs_embedding_model, one, refusal

pytestmark = pytest.mark.slow

FOOD = ["tomato soup", "apple pie", "grilled salmon", "cheese omelette", "fried rice", "pancakes"]
TOOLS = ["claw hammer", "power drill", "hand saw", "steel wrench", "spirit level", "pliers"]


@pytest.fixture(scope="module", autouse=True)
def model():
    needs_embedding_model()


def staging(titles, rows=600):
    """People click on food."""
    items = pl.DataFrame({"action": titles, "Title": titles})
    action = np.random.default_rng(0).choice(titles, rows)
    log = {
        "action": action,
        "reward": np.isin(action, FOOD),
        "propensity": [1 / len(titles)] * rows,
    }
    return pl.DataFrame(log), items


def test_new_items_are_scored_from_their_text_alone(tmp_path):
    old, new, policy = (tmp_path / name for name in ("old.parquet", "new.parquet", "policy"))
    for file, part in ((old, slice(4)), (new, slice(4, None))):
        log, items = staging(FOOD[part] + TOOLS[part])
        log.write_csv(tmp_path / "log.csv")
        items.write_csv(tmp_path / "items.csv")
        flags = "--items", tmp_path / "items.csv", "--embed", "title", "-o", file
        assert "'Title_embedding'" in cli("import", "table", tmp_path / "log.csv", *flags).stdout
    one(old, "linucb", learn_from="all", save_policy=policy)
    judged = one(new, [], load_policy=policy, frozen=True, greedy=True, estimators="snips")
    assert judged.headline.value == 1
    fresh = ["screwdriver", "mushroom risotto"]
    table = {"action": fresh, "Title_embedding": nbreplay.embed(fresh)}
    served = nbreplay.load_policy(policy, greedy=True, items=table)
    assert served.act(candidates=fresh).action == "mushroom risotto"
    with pytest.raises(nbreplay.InputError, match="other vectors"):
        nbreplay.load_policy(policy, items=table | {"Title_embedding": np.ones((2, 8))})


def test_each_distinct_query_is_embedded_once_and_becomes_the_context(tmp_path, monkeypatch):
    from sentence_transformers import SentenceTransformer

    asked, own, rng = [], SentenceTransformer.encode, np.random.default_rng(0)
    monkeypatch.setattr(
        SentenceTransformer, "encode", lambda s, t, **k: asked.extend(t) or own(s, t, **k)
    )
    query, action = rng.choice(FOOD + TOOLS, 3000), rng.integers(2, size=3000)
    log = {"query": query, "action": action, "reward": np.isin(query, FOOD) == action}
    options = {"logging": "uniform", "embed": "query", "embed_dims": 32}
    written = nbreplay.import_table(log, tmp_path / "log.parquet", **options)
    assert sorted(filter(None, asked)) == sorted(FOOD + TOOLS)
    stored = pl.read_parquet(written.path)
    assert stored["query"].to_list() == query.tolist()
    vectors = nbreplay.embed(query[:50].tolist(), dims=32)
    np.testing.assert_allclose(stored["query_embedding"][:50].to_list(), vectors, atol=1e-5)
    assert one(written.path, "linucb").headline.value > 0.95


def test_shrunk_vectors_keep_their_angles():
    whole, shrunk = (nbreplay.embed(FOOD + TOOLS, dims=dims) for dims in (None, 128))
    assert (whole.shape, shrunk.shape) == ((12, 384), (12, 128))
    assert np.abs(whole @ whole.T - shrunk @ shrunk.T).mean() < 0.12


def test_what_cannot_be_embedded_is_refused(save, tmp_path):
    log = save(staging(FOOD)[0].with_columns(age=3, note=pl.lit("a")))
    command = "import", "table", log, "-o", tmp_path / "out.parquet"
    assert "no column 'title'" in refusal(*command, "--embed", "title")
    assert "one of text" in refusal(*command, "--embed", "age")
    assert "need --embed" in refusal(*command, "--embed-dims", 8)
    assert "from 1 to 384" in refusal(*command, "--embed", "note", "--embed-dims", 999)
    (empty := tmp_path / "model").mkdir()
    assert "cannot be loaded" in refusal(*command, "--embed", "note", "--embed-model", empty)
    assert not (tmp_path / "out.parquet").exists()
