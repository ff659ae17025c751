"""Sparse features, from an import through replay and `learn` to serving."""

import json
from collections import defaultdict

import numpy as np
import polars as pl
import pytest

import nbreplay
from nbreplay.data.features.csr import Csr
from nbreplay.errors import InputError
from nbreplay.replay.options import LearningOptions
from nbreplay.testing import check_policy
from tests.helpers import Bench, cli, one, refusal, resumed_to_the_end

SPARSE = ["sparse-epsilon-greedy", "sparse-squarecb", "sparse-ts"]
ROLES = {"map": {role: role for role in ("sparse_context", "sparse_arm_features")}}
WORDS, COLOURS = 300, ("red", "blue", "green")


def events(count, seed=0):
    """A word's remainder is the colour that it likes. That pays 0.8, and the others 0.1."""
    rng = np.random.default_rng(seed)
    for word in rng.integers(WORDS, size=count):
        offer = rng.permutation(3)[: rng.integers(2, 4)]
        place = int(rng.integers(len(offer)))
        click = rng.random() < (0.8 if offer[place] == word % 3 else 0.1)
        yield word, [COLOURS[each] for each in offer], place, int(click)


def as_text(word, colours, place, click):
    lines = [f"|item {colour} size:0.5" for colour in colours]
    lines[place] = f"0:{-click}:{1 / len(colours)} {lines[place]}"
    return "\n".join([f"shared |user w{word}", *lines, "", ""])


def as_json(word, colours, place, click):
    label = {"_label_cost": -click, "_label_probability": 1 / len(colours), "_labelIndex": place}
    offers = [{"item": {"colour": colour}} for colour in colours]
    return json.dumps(label | {"user": {"word": f"w{word}"}, "_multi": offers}) + "\n"


def imported(folder, count, function=nbreplay.import_vw, write=as_text, **options):
    (folder / "events").write_text("".join(write(*each) for each in events(count)))
    return function(folder / "events", folder / "log.parquet", **options).path


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return imported(tmp_path_factory.mktemp("sparse"), 12_000, sparse=True)


@pytest.fixture(scope="module")
def short(log):
    return pl.read_parquet(log).head(400)


def bags(rows=12_000):
    rng = np.random.default_rng(0)
    word, action = rng.integers(WORDS, size=rows), rng.integers(3, size=rows)
    reward = rng.random(rows) < np.where(action == word % 3, 0.8, 0.1)
    columns = {"words": [[f"w{each}", "the", "the"] for each in word], "action": action}
    columns |= {"hour": rng.integers(24, size=rows), "shop": rng.choice(["a", "b"], rows)}
    return pl.DataFrame(columns | {"reward": reward}).with_columns(propensity=1 / 3)


def test_a_sum_of_vectors_has_each_index_once():
    rng = np.random.default_rng(0)
    pairs = [
        [[(int(rng.integers(40)) << 16, 1.0) for _ in range(rng.integers(30))] for _ in range(50)]
        for _ in range(2)
    ]
    total = Csr.of_pairs(pairs[0]).plus(Csr.of_pairs(pairs[1])).column().to_list()
    for found, one_part, other in zip(total, *pairs, strict=True):
        indices = [index for index, _ in one_part + other]
        assert sorted(tuple(e.values()) for e in found) == [
            (index, indices.count(index)) for index in sorted(set(indices))
        ]


def test_sparse_indices_refine_the_dense_places(tmp_path):
    dense = pl.read_parquet(imported(tmp_path, 20))["context"].to_list()
    sparse = pl.read_parquet(imported(tmp_path, 20, sparse=True))["sparse_context"].to_list()
    assert [np.argmax(row[1:]) for row in dense] == [row[0]["index"] >> 17 for row in sparse]


def test_the_regression_is_a_diagonal_kalman_filter(short):
    means, variances, rewards = defaultdict(float), {}, []

    def terms(row, place):
        sides = row["sparse_context"], row["sparse_arm_features"][place]
        context, arm = ({e["index"]: e["value"] for e in side} | {None: 1.0} for side in sides)
        return {(c, a): x * y for c, x in context.items() for a, y in arm.items()}

    rows = short.to_dicts()
    for row in rows[:300]:
        rewards.append(row["reward"])
        x = terms(row, row["action"])
        for key in x:
            variances.setdefault(key, 1 / 2 / sum(v * v for v in x.values()))
        error = row["reward"] - np.mean(rewards) - sum(means[k] * v for k, v in x.items())
        total = 1 + sum(variances[k] * v * v for k, v in x.items())
        for key, value in x.items():
            means[key] += variances[key] * value * error / total
            variances[key] -= (variances[key] * value) ** 2 / total
    bench = Bench(short, "sparse-ts,ridge=2,bits=24,v=3", **ROLES)
    bench.teach(300)
    choice = bench.policy.choose(bench.runner.rounds(bench.rows))
    x = [terms(row, 1) for row in rows]
    mean = [np.mean(rewards) + sum(means[k] * v for k, v in each.items()) for each in x]
    spread = [sum(variances.get(k, 0) * v * v for k, v in e.items() if k[1]) for e in x]
    np.testing.assert_allclose(choice.mean[:, 1], mean, atol=1e-5)
    np.testing.assert_allclose(choice.sd[:, 1], 3 * np.std(rewards) * np.sqrt(spread), rtol=1e-4)


def test_they_learn_what_each_word_likes_and_only_through_crosses(log):
    result = nbreplay.evaluate(log, [*SPARSE, "sparse-ts,crosses=false"])
    *crossed, plain = (each.headline.value for each in result.results)
    assert min(crossed) > 0.5
    assert plain == pytest.approx(1 / 3, abs=0.03)


def test_the_default_reward_model_reads_them_and_never_sees_its_own_row(log):
    table = pl.read_parquet(log)
    noise = table.with_columns(pl.col("reward").shuffle(0))
    fits = [nbreplay.evaluate(each, "uniform", **ROLES).reward_model for each in (table, noise)]
    assert fits[0].name == "sparse"
    assert fits[0].r2 > 0.3 > 0 > fits[1].r2


def test_bags_and_categories_are_kept_apart_where_a_dense_policy_hashes_them_together():
    result = nbreplay.evaluate(bags(), ["sparse-epsilon-greedy", "linucb"], features="words")
    sparse, dense = (each.headline for each in result.results)
    assert sparse.low > dense.high


@pytest.mark.parametrize("policy", SPARSE)
def test_check_policy(log, policy):
    check_policy(policy, log)


@pytest.mark.usefixtures("small_shards")
def test_late_rewards_survive_batches_and_checkpoints(short, tmp_path):
    late = LearningOptions(delay=37)
    expected = Bench(short, SPARSE[0], learning=late, **ROLES).play().accepted.sum()
    options = ROLES | {"delay": 37, "learn_from": "accepted", "save_policy": tmp_path / "policy"}
    whole = nbreplay.evaluate(short, SPARSE[0], **options)
    resumed, stops = resumed_to_the_end(short, SPARSE[0], checkpoint=tmp_path / "c", **options)
    assert stops > 3
    assert resumed.to_dict() == whole.to_dict()
    assert whole.results[0].accepted == expected


def test_completed_replay_has_a_sparse_world(log):
    found = one(log, SPARSE[0], learn_from="completed")
    assert 0.5 < found.headline.value < 0.7


def test_workers_give_the_same_digits(log):
    alone, shared = (nbreplay.evaluate(log, SPARSE[:2], jobs=jobs) for jobs in (1, 2))
    assert shared.to_dict() == alone.to_dict()


@pytest.mark.parametrize(
    "arguments",
    [
        ("evaluate", "--policy", "linucb"),
        ("evaluate", "--policy", "uniform", "--reward-model", "trees"),
        ("evaluate", "--policy", "uniform", "--logging", "estimate"),
        ("learn", "--learner", "tree", "-o", "policy"),
    ],
)
def test_what_is_dense_refuses_them_with_the_remedy(log, arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "Import it without --sparse" in refusal(arguments[0], log, *arguments[1:])


@pytest.mark.parametrize(
    "arguments",
    [
        ("inspect",),
        ("sample", "--rows", "500", "-o", "sample"),
        ("evaluate", "--policy", "ucb1", "--holdout", "0.5"),
        ("sweep", "--policy", "sparse-ts", "--grid", "v=0.1,1"),
        ("plan", "--policy", "sparse-ts", "--holdout", "0.5"),
    ],
)
def test_other_commands_take_them(log, arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = cli(arguments[0], log, *arguments[1:])
    assert outcome.exit_code == 0, outcome.output


def test_a_run_of_them_has_a_report(log, tmp_path):
    nbreplay.evaluate(log, "sparse-ts", out=tmp_path / "run")
    assert "sparse-ts" in cli("report", tmp_path / "run").output


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("sparse_context", [{"index": 1 << 24, "value": 1.0}], "an index that is not from 0"),
        ("sparse_context", [{"index": None, "value": 1.0}], "an index that is not from 0"),
        ("sparse_context", [{"index": 1, "value": None}], "a value that is null"),
        ("sparse_arm_features", [[], [{"index": 1, "value": np.inf}]], "a value that is null"),
        ("sparse_arm_features", [[]], "one entry per candidate"),
    ],
)
def test_a_bad_entry_is_named_by_its_row_or_skipped(short, column, value, words):
    rows = short.filter(pl.col("candidates").list.len() == 2).to_dicts()
    rows[7][column] = value
    bad = pl.DataFrame(rows, schema=short.schema)
    with pytest.raises(InputError, match=f"'{column}'.* {words}.* row 7"):
        nbreplay.evaluate(bad, SPARSE[0], **ROLES)
    assert nbreplay.evaluate(bad, SPARSE[0], on_invalid="skip", **ROLES).log.rows == len(rows) - 1


def test_the_two_ways_to_hash_exclude_each_other(tmp_path):
    with pytest.raises(InputError, match="Drop `hash_width`"):
        imported(tmp_path, 5, sparse=True, hash_width=512)


def test_a_learned_policy_is_served_from_vowpal_wabbits_text(log, tmp_path):
    learned = nbreplay.learn(log, tmp_path / "policy")
    assert (learned.tried, learned.improves) == (["sparse"], True)
    policy = nbreplay.load_policy(tmp_path / "policy")
    arms = [f"|item {colour} size:0.5" for colour in COLOURS]
    chosen = [policy.act(f"|user w{word}", arm_features=arms).action for word in range(WORDS)]
    assert np.mean(np.array(chosen) == np.arange(WORDS) % 3) > 0.9
    with pytest.raises(InputError, match="a line of Vowpal Wabbit's text"):
        policy.act({"user": "w1"}, arm_features=arms)
    with pytest.raises(InputError, match="each of the 3 candidates"):
        policy.act("|user w1", arm_features=arms[:2])


def trained(log, file, **options):
    """The policy as it is served, and its probabilities on the log when it is frozen."""
    nbreplay.evaluate(log, "sparse-squarecb", save_policy=file, learn_from="accepted", **options)
    bench = Bench(log, "sparse-squarecb", **options)
    bench.play()
    return nbreplay.load_policy(file), bench.play(frozen=True).distribution


def test_serving_json_or_stored_entries_gives_replays_probabilities(tmp_path):
    log = imported(tmp_path, 600, nbreplay.import_dsjson, as_json, sparse=True)
    (policy, expected), table = trained(log, tmp_path / "policy"), pl.read_parquet(log)
    stored = policy.act_many(
        table.select("sparse_context"),
        candidates=table["candidates"].to_list(),
        arm_features=table["sparse_arm_features"].to_list(),
    )
    for at, (word, colours, _, _) in enumerate(events(600)):
        arms, offer = [{"item": {"colour": each}} for each in colours], table["candidates"][at]
        found = policy.act({"user": {"word": f"w{word}"}}, candidates=offer, arm_features=arms)
        assert list(found.probabilities.values()) == pytest.approx(expected[at, : len(arms)])
        assert found.probabilities == stored[at].probabilities
    other = imported(tmp_path, 50, sparse=True)
    with pytest.raises(InputError, match="names its features differently"):
        nbreplay.evaluate(other, load_policy=tmp_path / "policy")


def test_serving_bags_numbers_and_items_gives_replays_probabilities(tmp_path):
    items = pl.DataFrame({"action": range(3), "kind": list("aab"), "price": [1.0, 5.0, 9.0]})
    log, names = bags(600), ["words", "hour", "shop"]
    policy, expected = trained(log, tmp_path / "policy", features=names, items=items)
    for contexts in (log.select(names), log.select(names).to_dicts()):
        found = [list(each.probabilities.values()) for each in policy.act_many(contexts)]
        np.testing.assert_allclose(found, expected)


def test_learn_takes_the_sparse_learner_for_many_categories_and_weighs_costs(tmp_path):
    file, options = tmp_path / "policy", {"features": "words"}
    assert nbreplay.learn(bags(), file, **options).learner == "sparse"
    contexts = [{"words": [f"w{word}", "the", "the"]} for word in range(0, WORDS, 3)]
    assert np.mean([e.action == 0 for e in nbreplay.load_policy(file).act_many(contexts)]) > 0.9
    nbreplay.learn(bags(), file, learners="sparse", action_cost={0: 2.0}, **options)
    assert all(each.action != 0 for each in nbreplay.load_policy(file).act_many(contexts))


def test_the_sparse_learner_keeps_within_a_guardrail(tmp_path):
    log = bags().with_columns(margin=(pl.col("action") != 0) * 1.0)
    log = log.with_columns(pl.col("reward") | (pl.col("action") == 0))
    options = {"features": "words", "learners": "sparse", "guardrails": {"margin": 0.1}}
    nbreplay.learn(log, tmp_path / "policy", **options)
    served = nbreplay.load_policy(tmp_path / "policy").act_many(log.select("words").head(500))
    assert np.mean([each.action != 0 for each in served]) > 0.58


def test_the_sparse_learner_learns_from_every_outcome_of_a_table(tmp_path):
    word = np.random.default_rng(0).integers(WORDS, size=2500)
    table = pl.DataFrame({"word": [f"w{e}" for e in word], "rewards": np.eye(3)[word % 3]})
    options = {"map": {"all_rewards": "rewards"}, "features": "word", "learners": "sparse"}
    table = table.with_columns(candidates=list(COLOURS))
    learned = nbreplay.learn(table, tmp_path / "policy", **options)
    assert learned.evaluation.results[0].headline.value > 0.95
