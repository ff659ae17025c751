"""`simulate`: a logging policy plays in a world, and its log is written a chunk at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import polars as pl

from nbreplay.data.reading.shape import MAX_CANDIDATES
from nbreplay.data.schema.footer import Written, write_log
from nbreplay.data.schema.roles import Layout
from nbreplay.data.simulators import continuous, structured
from nbreplay.data.simulators.classification import LabelledExamples
from nbreplay.data.simulators.clusters import PlantedClusters
from nbreplay.data.simulators.logging_policy import logged
from nbreplay.data.simulators.rating_sets import rating_files, read_rating_set
from nbreplay.data.simulators.worlds import SimulatedRows, synthetic
from nbreplay.data.validation import MAX_FEATURES
from nbreplay.errors import require, require_choice
from nbreplay.storage.arguments import plain_arguments
from nbreplay.storage.guard import refuse_overwrite
from nbreplay.storage.paths import PathLike

_CHUNK_VALUES = 1 << 21
_MAX_USER_VALUES = 1 << 28

World = tuple[Iterator[pl.DataFrame], Layout, int]


@plain_arguments
def simulate(
    kind: str,
    output: PathLike,
    *,
    source: Any = None,
    label: str = "label",
    text: Sequence[str] = (),
    rows: int | None = None,
    actions: int = 10,
    dim: int = 20,
    users: int = 0,
    logging: str = "uniform",
    rewards: str | None = None,
    mean_reward: float = 0.5,
    clusters: int | None = None,
    world: str = "linear",
    activity: str = "even",
    jitter: float = 0.0,
    facet_weights: Sequence[float] = (1.0, 1.0),
    seen_facets: int | None = None,
    density: float = 0.3,
    graphs: int = 200,
    seed: int = 0,
) -> Written:
    """Write a log with ground truth. docs/simulating.md explains the kinds and their options."""
    given = locals()
    asked = _Request(**{field.name: given[field.name] for field in fields(_Request)})
    require_choice("simulation", kind, _KINDS)
    require(
        kind == "continuous" or (source is None) != (kind in ("classification", "ratings")),
        "`classification` and `ratings` need a source, and the other kinds take none. Only "
        "`continuous` goes with or without one.",
    )
    refuse_overwrite(output, [source, *(rating_files(source) if kind == "ratings" else ())])
    for name, kinds in _ONLY_FOR.items():
        require(
            kind in kinds or given[name] == (simulate.__kwdefaults__ or {})[name],
            f"--{name.replace('_', '-')} is for `simulate {kinds[0]}`. Leave it out.",
        )
    frames, layout, count = _KINDS[kind](asked)
    return Written(str(output), write_log(output, frames, layout), count, [])


@dataclass(frozen=True)
class _Request:
    kind: str
    source: Any
    label: str
    text: Sequence[str]
    rows: int | None
    actions: int
    dim: int
    users: int
    logging: str
    rewards: str | None
    mean_reward: float
    clusters: int | None
    world: str
    activity: str
    jitter: float
    facet_weights: Sequence[float]
    seen_facets: int | None
    density: float
    graphs: int
    seed: int

    def __post_init__(self) -> None:
        require_choice("logging", self.logging, ("uniform", "softmax"))
        require_choice("rewards", self.rewards or "clicks", ("clicks", "money", "normal"))
        require_choice("world", self.world, ("linear", "nonlinear", "square"))
        require_choice("activity", self.activity, ("even", "long-tailed"))
        require(self.rows is None or self.rows >= 1, "--rows must be at least 1.")
        require(self.seed >= 0, "--seed must not be negative.")
        most = MAX_CANDIDATES
        require(2 <= self.actions <= most, f"--actions must be from 2 to {most:,}.")
        require(2 <= self.dim <= MAX_FEATURES, f"--dim must be from 2 to {MAX_FEATURES:,}.")
        most = _MAX_USER_VALUES // self.dim
        require(0 <= self.users <= most, f"--users must be from 0 to {most:,} at this --dim.")

    def sizes(self, usual_rows: int, width: int) -> list[int]:
        rows, size = self.rows or usual_rows, min(max(_CHUNK_VALUES // width, 1), 1 << 15)
        return [min(size, rows - start) for start in range(0, rows, size)]

    def played(self, chunks: Iterator[SimulatedRows], ids: pl.Series, layout: Layout) -> World:
        rng = np.random.default_rng([self.seed, 2])
        rewards = self.rewards or ("normal" if self.kind == "clusters" else "clicks")
        frames = (logged(chunk, ids, self.logging, rewards, rng) for chunk in chunks)
        return frames, replace(layout, actions=ids.to_list()), len(ids)


def _synthetic(a: _Request) -> World:
    highest = 0.5 if a.rewards in (None, "clicks") else 1e12
    require(
        0 < a.mean_reward <= highest,
        f"--mean-reward must be in (0, {highest:g}] for {a.rewards or 'clicks'}.",
    )
    sizes, world = a.sizes(100_000, a.dim + 2 * a.actions), a.world
    world = a.kind if a.kind in ("linear", "nonlinear") else world
    chunks = synthetic(world, sizes, a.actions, a.dim, a.users, a.mean_reward, a.seed)
    return a.played(chunks, pl.Series(range(a.actions)), Layout())


def _classification(a: _Request) -> World:
    examples = LabelledExamples(a.source, a.label, a.text)
    ids, features = examples.classes, tuple(examples.features.columns)
    sizes = a.sizes(len(examples) * len(ids), len(features) + 2 * len(ids))
    return a.played(examples.situations(sizes, a.seed), ids, Layout(features=features))


def _clusters(a: _Request) -> World:
    users = a.users or 200
    clusters = min(5, users) if a.clusters is None else a.clusters
    require(1 <= clusters <= users, "--clusters must be from 1 to the number of users.")
    require(0 <= a.jitter < 1e6, "--jitter must not be negative.")
    planted = PlantedClusters(users, clusters, a.dim, a.jitter, a.seed)
    chunks = planted.situations(a.sizes(300_000, a.actions * a.dim), a.actions, a.world, a.activity)
    return a.played(chunks, pl.Series(range(a.actions)), Layout(user_graph=planted.graph()))


def _ratings(a: _Request) -> World:
    from nbreplay.data.simulators.ratings import RatedItems

    require(a.clusters is None or a.clusters >= 1, "--clusters must be at least 1.")
    rated = RatedItems(read_rating_set(a.source), a.clusters or 0, a.seed)
    chunks = rated.situations(a.sizes(300_000, 3 * a.actions), a.actions)
    return a.played(chunks, rated.ids, Layout(items=rated.items, user_graph=rated.graph))


def _facets(a: _Request) -> World:
    weights = list(map(float, a.facet_weights))
    count = a.actions ** len(weights)
    seen = len(weights) if a.seen_facets is None else a.seen_facets
    require(bool(weights) and bool(np.isfinite(weights).all()), "--facet-weights must be numbers.")
    require(
        count <= MAX_CANDIDATES, f"the facets must make at most {MAX_CANDIDATES:,} combinations."
    )
    require(0 <= seen <= len(weights), f"--seen-facets must be from 0 to {len(weights)}.")
    require((a.logging, a.rewards) == ("uniform", None), "facets take no --logging or --rewards.")
    sizes = a.sizes(100_000, a.dim + count)
    return structured.facets(sizes, a.actions, a.dim, weights, seen, a.seed), Layout(), count


def _feedback_graph(a: _Request) -> World:
    require(a.world != "square", "--world square is for `simulate clusters`.")
    require(0 <= a.density <= 1, "--density must be from 0 to 1.")
    require(a.rewards in (None, "clicks"), "--rewards must be clicks on a feedback graph.")
    require(a.actions <= 5000, "--actions must be at most 5,000 on a feedback graph.")
    frames, layout, count = _synthetic(a)
    return structured.with_side_rewards(frames, count, a.density, a.seed), layout, count


def _graph_search(a: _Request) -> World:
    require(a.actions <= a.graphs <= 100_000, "--graphs must be from --actions to 100,000.")
    items, means = structured.graph_items(a.graphs, a.dim, a.seed)
    chunks = structured.offers(a.sizes(100_000, 3 * a.actions), means, a.actions, a.seed)
    return a.played(chunks, items["action"], Layout(items=items))


def _continuous(a: _Request) -> World:
    require(
        (a.rewards, a.users, a.actions, a.mean_reward) == (None, 0, 10, 0.5),
        "continuous actions take no --rewards, --users, --actions or --mean-reward.",
    )
    if a.source is None:
        frames = continuous.synthetic(a.sizes(100_000, a.dim), a.dim, a.logging, a.seed)
        return frames, Layout({"action": "action"}, continuous=(0.0, 1.0)), 0
    examples = continuous.LabelledAmounts(a.source, a.label, a.text)
    features = tuple(examples.features.columns)
    frames = examples.rows(a.sizes(100_000, len(features) + 4), a.logging, a.seed)
    return frames, Layout({"action": "action"}, features, continuous=examples.limits), 0


_KINDS: dict[str, Callable[[_Request], World]] = {
    "linear": _synthetic,
    "nonlinear": _synthetic,
    "classification": _classification,
    "clusters": _clusters,
    "ratings": _ratings,
    "facets": _facets,
    "feedback-graph": _feedback_graph,
    "graph-search": _graph_search,
    "continuous": _continuous,
}
_ONLY_FOR = {
    "clusters": ("clusters", "ratings"),
    "world": ("clusters", "feedback-graph"),
    "activity": ("clusters",),
    "jitter": ("clusters",),
    "facet_weights": ("facets",),
    "seen_facets": ("facets",),
    "density": ("feedback-graph",),
    "graphs": ("graph-search",),
}
