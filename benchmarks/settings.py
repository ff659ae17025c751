"""Whether knowing the setting pays: several facets, a feedback graph, and graphs as actions.

python -m benchmarks.settings
"""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl

import nbreplay
from benchmarks.studies import mean_and_margin, regrets
from nbreplay.data.ids import Vocabulary
from nbreplay.data.log import Log
from nbreplay.data.schema.roles import LogOptions
from nbreplay.policies.base import Traits
from nbreplay.policies.blocks import BlockPolicy
from nbreplay.tables import Table

SEEDS = range(5)


class PerFacet(BlockPolicy):
    """A policy for each facet. It learns its facet's reward, or where that is unseen the final."""

    traits = Traits(extra_rewards=("facet_rewards",))
    tile_rows = 128

    def __init__(self, name: str) -> None:
        self.name = name

    def start(self, setup: nbreplay.Setup) -> None:
        self.sizes = setup._codebook.features.facets
        self.policies = [nbreplay.make_policy(self.name) for _ in self.sizes]
        for policy, size in zip(self.policies, self.sizes, strict=True):
            form = msgspec.structs.replace(
                setup._codebook.features, facets=(), most_candidates=size
            )
            codebook = replace(
                setup._codebook, features=form, actions=Vocabulary(pl.Series(range(size)))
            )
            policy.start(replace(setup, actions=list(range(size)), _codebook=codebook))

    def rewards_until_update(self) -> int:
        first = self.policies[0]
        return first.rewards_until_update() if isinstance(first, BlockPolicy) else 1

    def facets(self, rounds: nbreplay.Rounds) -> list[nbreplay.Rounds]:
        return [
            replace(
                rounds,
                candidates=rounds.candidates[:, :size],
                _count=np.minimum(rounds._count, size),
                _arm_lists=rounds._arm_lists[:, :size],
            )._take(slice(None))
            for size in self.sizes
        ]

    def choose(self, rounds: nbreplay.Rounds) -> nbreplay.Greedy:
        grid = np.indices(self.sizes).reshape(len(self.sizes), -1)
        choices = [p.choose(r) for p, r in zip(self.policies, self.facets(rounds), strict=True)]
        scores = [(c.estimate + c.bonus)[:, at] for c, at in zip(choices, grid, strict=True)]
        return nbreplay.Greedy(sum(scores))

    def learn(self, feedback: nbreplay.Feedback) -> None:
        arms = np.unravel_index(feedback.action, self.sizes)
        for k, rounds in enumerate(self.facets(feedback.rounds)):
            own = feedback.facet_rewards[:, k]
            reward = np.where(np.isnan(own), feedback.reward, own)
            self.policies[k].learn(nbreplay.Feedback(rounds, arms[k], reward))


def flattened(log: Path) -> pl.DataFrame:
    """The item table with each graph as one vector: its nodes' features, then its links."""
    rows = []
    for action, nodes, edges in Log(log, LogOptions()).layout.items.rows():
        features, links = np.zeros((10, len(nodes[0]))), np.zeros((10, 10))
        features[: len(nodes)] = nodes
        for one, other in edges:
            links[one, other] = 1
        rows.append((action, [*features.flat, *links[np.triu_indices(10, 1)]]))
    return pl.DataFrame(rows, ["action", "graph"], orient="row")


def facets(log: Path, seed: int, weights: tuple[int, int], seen: int) -> dict[str, Any]:
    options = {"facet_weights": weights, "seen_facets": seen, "seed": seed}
    nbreplay.simulate("facets", log, rows=75_000, actions=5, dim=6, **options)
    policies = {f"{name} per facet": PerFacet(name) for name in ("neuralucb", "linucb")}
    return _totals(log, {"mufasa": "mufasa"} | policies, seed)


def feedback_graph(log: Path, seed: int, name: str) -> dict[str, Any]:
    nbreplay.simulate("feedback-graph", log, rows=50_000, seed=seed)
    both = {name: f"{name},side_rewards=true", "without the graph": f"{name},side_rewards=false"}
    return _totals(log, both, seed)


def graph_search(log: Path, seed: int) -> dict[str, Any]:
    nbreplay.simulate("graph-search", log, rows=20_000, dim=5, graphs=1000, seed=seed)
    flat = _totals(log, {"neuralucb, flattened": "neuralucb"}, seed, items=flattened(log))
    return _totals(log, ["gnn-ucb"], seed) | flat


def _totals(log: Path, policies: Any, seed: int, **options: Any) -> dict[str, float]:
    found = regrets(log, policies, seed=seed, **options)
    rounds = min(len(each) for each, _ in found)
    return {result.policy: float(each[:rounds].sum()) for each, result in found}


CASES = {
    **{
        f"{name}, {seen} of 2 facet rewards": (facets, weights, seen)
        for name, weights in (("r¹ + r²", (1, 1)), ("2r¹ + r²", (2, 1)))
        for seen in (2, 1, 0)
    },
    **{f"feedback graph, {p}": (feedback_graph, p) for p in ("ucb-n", "linucb", "neuralucb")},
    "graph search": (graph_search,),
}

if __name__ == "__main__":
    table = []
    with tempfile.TemporaryDirectory() as scratch:
        for case, (study, *arguments) in CASES.items():
            runs = pl.DataFrame([study(Path(scratch) / "log", s, *arguments) for s in SEEDS])
            own, rival = runs.to_series(0), runs.to_series(1)
            others = "; ".join(f"{c.name} {c.mean():,.0f}" for c in runs.get_columns()[1:])
            table.append(
                (case, f"{own.name} {own.mean():,.0f}", others, mean_and_margin(list(own - rival)))
            )
    print(Table(("regret", "policy", "rivals", "less the first rival's"), table, (3,)).markdown())
