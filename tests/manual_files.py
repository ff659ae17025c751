"""Small stand-ins for the files that the manual's commands name."""

import gzip
import json
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

import nbreplay
from benchmarks.catalogue import Catalogue
from benchmarks.loggers import two_loggers
from benchmarks.slate_world import SlateWorld
from tests.helpers import judged_log, random_pairs, random_ratings, random_table

ROWS, ITEMS = 600, ["shoes", "hat", "scarf", "bag"]


def write_files():
    """Into the current folder."""
    rng = np.random.default_rng(0)
    simulated = nbreplay.simulate("nonlinear", "logs.parquet", rows=2000).path
    pl.read_parquet(simulated).with_columns(region=pl.int_range(2000) % 5).write_parquet(simulated)
    user, click = rng.integers(60, size=ROWS), (rng.random(ROWS) < 0.3).astype(int)
    times = [datetime(2026, 3, 1) + timedelta(minutes=at) for at in range(ROWS)]
    columns = {
        "time": times,
        "user": user,
        "age": 20 + user,
        "country": np.take(["FR", "DE"], user % 2),
    }
    events = pl.DataFrame(
        columns | {"item_id": rng.choice(ITEMS, ROWS), "prob": 0.25, "click": click}
    )
    events.write_csv("events.csv")
    titles = ["Red shoes", "Straw hat", "Silk scarf", "Leather bag"]
    pl.DataFrame({"item_id": ITEMS, "title": titles}).write_csv("items.csv")
    events.unique("user")["user", "age", "country"].write_csv("users.csv")
    requests = events.with_row_index("request").rename({"time": "timestamp", "item_id": "action"})
    requests.select("request", "timestamp", "user", "action", propensity="prob").write_ndjson(
        "decisions.jsonl"
    )
    requests.filter(click=1)["request", "timestamp", "click"].write_csv("clicks.csv")
    Path("production").mkdir()
    logged = requests.select("user", "age", "action", propensity="prob", reward="click")
    logged.write_parquet("production/0.parquet")
    SlateWorld(items=6, slots=3).log(ROWS, 0).write_parquet("carousel.parquet")
    two_loggers(0.3, 0, ROWS).write_parquet("versions.parquet")
    shop = Catalogue(actions=40, categories=4)
    shop.items.write_parquet("catalogue.parquet")
    action, mine = rng.integers(40, size=(2, ROWS))
    pl.DataFrame({"action": action, "mine": mine, "reward": click}).write_parquet("shop.parquet")
    random_ratings().write_csv("ratings.csv")
    events["age", "country", "click"].rename({"click": "label"}).write_csv("examples.csv")
    _write_public_sets(events, rng)
    _write_language_models(rng)
    _write_event_files(rng.integers(2, size=ROWS), click)


def _write_language_models(rng):
    table = random_table(ROWS).with_row_index("request")
    table = table.with_columns(topic=np.where(table["hard"], "proofs", "letters"))
    long = table.explode("candidates", "rewards", "tokens", empty_as_null=False)
    long = long.select("request", "topic", "tokens", model="candidates", score="rewards")
    long.write_csv("answers.csv")
    wide = long.pivot("model", index=["request", "topic"], values=["score", "tokens"])
    wide.rename({"score_large": "large", "score_small": "small"}).write_csv("scores.csv")
    judged_log().select("action", "propensity", "score", label="reward").write_csv("judged.csv")
    pairs = random_pairs(ROWS)
    winner = np.where(pairs["reward"], "model_a", "model_b")
    pairs.select(model_a="action", model_b="rival", winner=winner).write_csv("battles.csv")
    verbs, ways = ["Think", "Answer", "Explain", "Reason"], ["briefly", "step by step", "in French"]
    prompts = [f"{verb} {way}." for verb in verbs for way in ways]
    pl.DataFrame({"prompt": prompts}).write_csv("prompts.csv")
    trials = {"prompt": rng.choice(prompts[1:], ROWS), "score": rng.random(ROWS), "prob": 1 / 11}
    pl.DataFrame(trials).write_csv("trials.csv")


def _write_public_sets(events, rng):
    segment = rng.choice(["Mens E-Mail", "Womens E-Mail", "No E-Mail"], ROWS)
    numbers = {
        name: rng.integers(2, size=ROWS) for name in ("recency", "history", "mens", "womens")
    }
    emails = events.select(
        segment=segment, visit="click", zip_code="country", channel="country", **numbers
    )
    Path("hillstrom.csv.gz").write_bytes(gzip.compress(emails.write_csv().encode()))
    (folder := Path("random/all")).mkdir(parents=True)
    roles = {"timestamp": "time", "item_id": rng.integers(4, size=ROWS), "position": 1}
    features = {"user_feature_0": "country", "user-item_affinity_0": "age"}
    events.select("click", propensity_score="prob", **roles, **features).write_csv(
        folder / "all.csv"
    )
    pl.DataFrame({"item_id": range(4), "item_feature_0": rng.random(4)}).write_csv(
        folder / "item_context.csv"
    )


def _write_event_files(places, clicks):
    vw, dsjson, r6, six = "", "", "", "2:0.1 3:0.2 4:0.3 5:0.2 6:0.2 1:1"
    for place, click in zip(places.tolist(), clicks.tolist(), strict=True):
        labels = [f"0:{-click}:0.5 " * (place == at) for at in range(2)]
        vw += f"shared |U morning\n{labels[0]}|A sport\n{labels[1]}|A news\n\n"
        label = {"_label_cost": -click, "_label_probability": 0.5, "_labelIndex": place}
        dsjson += json.dumps(label | {"c": {"hour": 9, "_multi": [{"a": 1}, {"b": 1}]}}) + "\n"
        r6 += f"1241160900 {70 + place} {click} |user {six} |70 {six} |71 {six}\n"
    Path("train.dat").write_text(vw)
    Path("events.json").write_text(dsjson)
    Path("train.dat.gz").write_bytes(gzip.compress(vw.encode()))
    Path("ydata-fp-td-clicks-v1_0.20090501.gz").write_bytes(gzip.compress(r6.encode()))
