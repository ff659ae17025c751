"""The tables on collaboration. Each column is one call of `nbreplay.bench`.

    python -m benchmarks.collaborative tastes|clusters
    python -m benchmarks.collaborative ratings|replay FOLDER

FOLDER holds the folders jester, movielens and lastfm.
"""

import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import nbreplay
from benchmarks.studies import mean_and_margin
from benchmarks.trials import FIRST_SEED
from nbreplay.experiments.trial import run_trial
from nbreplay.experiments.worlds import WrittenWorld
from nbreplay.policies.specs import parse_specs
from nbreplay.tables import Table

SHARED, PER_USER = "linucb,intercept=true", "linucb,model=per-user,intercept=true"
SHRUNK = f"{PER_USER},ridge=30"
HIERARCHICAL = ["hierarchical-ucb", "hierarchical-ts", "mixture-ucb"]
BLENDED = [f"{p}{old}" for p in ("club", "sclub", "dynucb", "locb") for old in ("", ",blend=false")]
NETWORKS = ["mcnb", "mcnb,shared=false", "gnb", "gnb,shared=false"]
SEEDS = 5
Column = dict[str, Any]


def play(kind: str, policies: Sequence[str], **world: Any) -> Column:
    jobs = os.cpu_count() or 1
    found = nbreplay.bench(kind, policies, seed=FIRST_SEED, seeds=SEEDS, jobs=jobs, **world)
    print(found, file=sys.stderr)
    return {each.policy: each for each in found.results}


def show(title: str, columns: Mapping[str, Mapping[str, str]]) -> None:
    names = dict.fromkeys(name for cells in columns.values() for name in cells)
    rows = [(name, *(cells.get(name, "-") for cells in columns.values())) for name in names]
    print(Table((title, *columns), rows, range(1, len(columns) + 1)).markdown(), end="\n\n")


def tastes() -> None:
    policies = [SHARED, "linucb,model=per-user", PER_USER, *HIERARCHICAL, *BLENDED]
    policies += [f"{p},blend=false,split={split}" for p in ("club", "sclub") for split in (0.5, 1)]
    world = {"users": 120, "opposite": True, "dim": 8, "actions": 5, "rewards": "clicks"}
    columns = {}
    for count in (1, 2, 4, 8):
        found = play("clusters", policies, rounds=20_000, clusters=count, **world)
        cells = {p: mean_and_margin(each.gain_share.by_seed, ".2f") for p, each in found.items()}
        cells["tastes that mixture-ucb finds"] = f"{found['mixture-ucb'].diagnostics['clusters']:g}"
        columns[f"{count} taste{'s' * (count > 1)}"] = cells
    show("share of the possible gain", columns)


def clusters() -> None:
    policies = [SHARED, PER_USER, *HIERARCHICAL, *BLENDED, "cab", "cofiba", "goblin", "colin"]
    linear = play("clusters", policies, rounds=30_000)
    networks = [SHARED, PER_USER, "hierarchical-ucb", "neuralucb", *NETWORKS]
    nonlinear = play("clusters", networks, rounds=5000, world="nonlinear")

    def regrets(found: Column, thousands: int) -> dict[str, str]:
        each = {p: [r / thousands for r in own.regret.by_seed] for p, own in found.items()}
        return {policy: mean_and_margin(values, ".1f") for policy, values in each.items()}

    scores = {p: f"{e.diagnostics['f1']:.2f}" for p, e in linear.items() if "f1" in e.diagnostics}
    columns = {"linear": regrets(linear, 30), "its F1": scores, "nonlinear": regrets(nonlinear, 5)}
    show("regret per 1,000 rounds", columns)


def ratings(data: str) -> None:
    sets: dict[str, dict[str, Any]] = {
        "Jester": {"source": Path(data, "jester")},
        "MovieLens stars": {"source": Path(data, "movielens")},
        "MovieLens likes": {"source": Path(data, "movielens"), "like": 4},
        "Last.fm likes": {"source": Path(data, "lastfm")},
    }
    plain = ["linucb", SHARED, PER_USER, SHRUNK]
    policies = ["uniform", "popular", *plain, *HIERARCHICAL, "hierarchical-ucb,variances=fixed"]
    policies += [*BLENDED, "cab", "cofiba", "neuralucb", "mcnb", "gnb"]
    more = {
        "Jester": NETWORKS[1::2],
        "Last.fm likes": ["goblin,user_groups=50", "colin,user_groups=50"],
    }
    columns = {}
    for name, world in sets.items():
        found = play("ratings", [*policies, *more.get(name, [])], **world)
        found |= play("ratings", ["agg-ucb"], item_groups=10, **world)
        best = max((found[policy].reward for policy in plain), key=lambda each: each.value)
        gains = np.subtract(found["hierarchical-ucb"].reward.by_seed, best.by_seed)
        columns[name] = {"hierarchical-ucb less the best linucb": mean_and_margin(gains, ".3f")}
        columns[name] |= {policy: f"{each.reward.value:.3f}" for policy, each in found.items()}
    show("mean reward", columns)


def replay(data: str) -> None:
    """Each seed's log has the users and the features of that seed's online world."""
    policies = ["hierarchical-ucb", SHARED, SHRUNK]
    for users, visits in ((1000, 25), (2500, 60)):
        world = {"source": Path(data, "jester"), "users": users, "visits": visits}
        online = play("ratings", policies, **world)
        values = {"online": np.array([online[policy].reward.by_seed for policy in policies])}
        by_seed = [
            _replayed(policies, seed, world) for seed in range(FIRST_SEED, FIRST_SEED + SEEDS)
        ]
        values |= {name: np.transpose([each[name] for each in by_seed]) for name in by_seed[0]}
        columns = {}
        for name, rows in values.items():
            cells = {p: mean_and_margin(r, ".2f") for p, r in zip(policies, rows, strict=True)}
            cells["the first less the second"] = mean_and_margin(rows[0] - rows[1], ".2f")
            in_order = (np.diff(rows, axis=0) < 0).all(axis=0)
            columns[name] = cells | {"seeds in this order": f"{in_order.sum()} of {SEEDS}"}
        show(f"{visits} visits", columns)


def _replayed(policies: list[str], seed: int, world: Mapping[str, Any]) -> dict[str, list[float]]:
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        log = nbreplay.simulate("ratings", Path(folder, "log"), fair=True, seed=seed, **world)
        for name, rule in (("completed replay", "completed"), ("exact replay", "accepted")):
            results = nbreplay.evaluate(log.path, policies, learn_from=rule, seed=seed).results
            found[name] = [each.headline.value for each in results]
        as_logged = WrittenWorld(Path(log.path), seed, log.rows, 0, log.actions, "exact", None, [])
        trials = (run_trial(s, as_logged, np.array([1]), 0, "cpu") for s in parse_specs(policies))
        return found | {"online, on the log's offers": [each.reward for each in trials]}


if __name__ == "__main__":
    studies = {each.__name__: each for each in (tastes, clusters, ratings, replay)}
    studies[sys.argv[1]](*sys.argv[2:])
