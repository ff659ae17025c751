"""A judge's scores, corrected by a few true labels."""

from functools import partial

import numpy as np
import polars as pl
import pytest

import nbreplay
from nbreplay.inspection.labels import about_labels
from tests import helpers
from tests.helpers import JUDGED, judged_log, resumed_to_the_end, text_of, values, warned

FIRST, SECOND = "constant,action=0", "constant,action=1"
WEIGHTED = {"map": {"judge": "score", "label_weight": "stands_for"}}
evaluate, one = partial(nbreplay.evaluate, **JUDGED), partial(helpers.one, **JUDGED)


def width(found):
    return found.high - found.low


def labelled(log, chance, seed=0):
    """With labels that are picked with this probability, and their weights."""
    chance = log.select(chance).to_series().to_numpy()
    picked = pl.Series(np.random.default_rng([seed, 9]).random(log.height) < chance)
    return log.with_columns(reward=pl.when(picked).then("truth"), stands_for=1 / chance)


def test_the_mean_is_the_prediction_powered_estimate():
    log = judged_log()
    score, label = log.drop_nulls()["score", "reward"].to_numpy().T
    line = np.poly1d(np.polyfit(score, label, 1))
    predicted = line(log["score"].to_numpy()).clip(0, 1).mean()
    rectifier = (label - line(score).clip(0, 1)).mean()
    assert evaluate(log, "logged").log.mean_reward == pytest.approx(predicted + rectifier)


def test_with_every_label_the_judge_changes_nothing():
    log = judged_log(500, share=1)
    assert values(one(log, FIRST)) == pytest.approx(values(helpers.one(log, FIRST)))


def test_the_correction_turns_the_judges_verdict_round():
    log = judged_log(20_000)
    at_its_word = nbreplay.evaluate(log, [FIRST, SECOND], map={"reward": "score"})
    found = evaluate(log, [FIRST, SECOND])
    assert [each.comparisons[0].verdict for each in (at_its_word, found)] == ["better", "worse"]
    for result, truth, bias in zip(found.results, (0.6, 0.4), (0, 0.3), strict=True):
        assert result.headline.low < truth < result.headline.high
        assert result.judge.bias.low < bias < result.judge.bias.high
        assert result.judge.score.value == pytest.approx(truth + bias, abs=0.02)
        assert width(result.headline) < 0.7 * width(result.judge.labels_alone)
        assert not result.warnings
    assert "labels that would halve" in text_of(found)


@pytest.mark.slow
@pytest.mark.parametrize("weighted", [False, True])
def test_the_intervals_cover(weighted):
    found = []
    for seed in range(100):
        log = judged_log(3000, seed)
        if weighted:
            log = labelled(log, pl.when(pl.col("score") > 0.5).then(0.3).otherwise(0.05), seed)
        found.append(one(log, SECOND, **(WEIGHTED if weighted else JUDGED)).headline)
    assert np.mean([each.low < 0.4 < each.high for each in found]) >= 0.93
    assert np.mean([each.value for each in found]) == pytest.approx(0.4, abs=0.007)


def test_the_labels_that_are_asked_for_halve_the_interval():
    log = judged_log(60_000, share=0.01).with_columns(
        pl.col("score") + np.random.default_rng(1).normal(0, 0.4, 60_000)
    )
    before = one(log, FIRST)
    share = (log["reward"].count() + before.judge.more_labels) / log.height
    after = one(labelled(log, pl.col("score") * 0 + share), FIRST)
    assert width(after.headline) / width(before.headline) == pytest.approx(0.5, abs=0.05)
    assert one(judged_log(share=0.7), FIRST).judge.more_labels is None


@pytest.mark.parametrize(
    ("is_favoured", "words"),
    [
        (pl.col("score") < 0.5, "the judge's score"),
        (pl.col("action") == 1, "how often the action is"),
        (pl.int_range(6000) < 1200, "their place in the log"),
        (pl.col("topic") == 2, "the feature 'topic'"),
    ],
)
def test_labels_that_are_no_random_sample_need_their_weights(is_favoured, words):
    log = judged_log().with_columns(topic=pl.int_range(6000) % 3)
    log = labelled(log, pl.when(is_favoured).then(0.3).otherwise(0.05))
    with pytest.raises(nbreplay.InputError, match=f"not a random sample.*{words}.*label_weight"):
        one(log, FIRST, features=["topic"])
    found = one(log, FIRST, features=["topic"], **WEIGHTED).headline
    assert found.low < 0.6 < found.high
    with pytest.raises(nbreplay.InputError, match="Check the weights"):
        one(log.with_columns(stands_for=10), FIRST, features=["topic"], **WEIGHTED)
    findings = nbreplay.inspect(log, features=["topic"], **JUDGED).findings
    assert "labels" in [each.check for each in findings]


@pytest.mark.slow
def test_random_labels_pass_with_rare_features_and_with_whole_users():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        log = judged_log(3000, seed, share=0.03).with_columns(
            topic=pl.Series(rng.zipf(1.5, 3000) % 60).cast(str), user=pl.int_range(3000) // 10
        )
        picked = pl.Series(rng.random(300) < 0.2).gather(log["user"])
        for each in (log, log.with_columns(reward=pl.when(picked).then("truth"))):
            bench = helpers.Bench(each, "uniform", features=["topic"], **JUDGED)
            assert about_labels(bench.log) is None


def test_too_few_labels_for_a_policy_rule_out_advice():
    found = evaluate(judged_log(400), FIRST)
    assert warned(found.results[0], "too few to correct the judge")
    assert 0 <= found.results[0].headline.low < found.results[0].headline.high <= 1
    assert text_of(found).startswith("Undecided")


@pytest.mark.slow
def test_it_is_imported_from_csv_and_resumes(tmp_path):
    judged_log(70_000).write_csv(tmp_path / "log.csv")
    nbreplay.import_table(tmp_path / "log.csv", file := tmp_path / "log.parquet", **JUDGED)
    resumed, stops = resumed_to_the_end(file, FIRST, checkpoint=tmp_path / "kept")
    assert stops
    assert resumed.results == nbreplay.evaluate(file, FIRST, jobs=2).results
    assert resumed.results[0].judge.labels > 3000


def test_learn_goes_by_the_corrected_reward(tmp_path):
    file = tmp_path / "policy"
    assert nbreplay.learn(
        judged_log(20_000), file, features=[], learners="greedy", **JUDGED
    ).improves
    assert nbreplay.load_policy(file).act({}).action == 0


@pytest.mark.parametrize(
    ("columns", "options", "words"),
    [
        ({"reward": pl.lit(None, pl.Float64)}, {}, "has 0 true labels"),
        ({"score": pl.col("reward")}, {}, "'score' is null"),
        ({"stands_for": 0.1}, WEIGHTED, "1 over the probability"),
        ({"stands_for": 10}, {"map": {"label_weight": "stands_for"}}, "is for a judged log"),
        ({}, {"map": {"judge": "score", "reward": "score"}}, "are one column"),
        ({}, {"features": ["score"]}, "not known when a policy chooses"),
        ({}, {"metrics": "reward"}, "labels on only some rows"),
        ({}, {"reward_range": (0, 0.5)}, "does not hold"),
    ],
)
def test_what_does_not_fit_a_judge_is_refused(columns, options, words):
    with pytest.raises(nbreplay.InputError, match=words):
        one(judged_log(1000).with_columns(**columns), FIRST, **options)
