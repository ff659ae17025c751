"""The kinds of simulation, each with the checks of its own options."""

import os
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from nbreplay.data.ids import Vocabulary
from nbreplay.data.reading.shape import MAX_CANDIDATES
from nbreplay.data.schema.roles import Layout
from nbreplay.data.simulators import continuous, preferences, structured
from nbreplay.data.simulators.classification import LabelledExamples
from nbreplay.data.simulators.clusters import PlantedClusters
from nbreplay.data.simulators.rating_sets import read_rating_set
from nbreplay.data.simulators.request import Request, World
from nbreplay.data.simulators.search import Arms
from nbreplay.data.simulators.worlds import Unplayed, synthetic
from nbreplay.errors import require

_USUAL_SERVED, _USUAL_EVALUATIONS = 1000, 100


def _synthetic(a: Request) -> World:
    highest = 0.5 if a.rewards in (None, "clicks") else 1e12
    require(
        0 < a.mean_reward <= highest,
        f"--mean-reward must be in (0, {highest:g}] for {a.rewards or 'clicks'}.",
    )
    sizes, world = a.sizes(100_000, a.dim + 2 * a.actions), a.world
    world = a.kind if a.kind in ("linear", "nonlinear") else world
    chunks = synthetic(world, sizes, a.actions, a.dim, a.users, a.mean_reward, a.seed)
    return a.played(chunks, pl.Series(range(a.actions)), Layout())


def _classification(a: Request) -> World:
    examples = LabelledExamples(a.source, a.label, a.text)
    ids, features = examples.classes, tuple(examples.features.columns)
    usual = len(examples) if a.online else len(examples) * len(ids)
    sizes = a.sizes(usual, len(features) + 2 * len(ids))
    world = a.played(examples.situations(sizes, a.seed), ids, Layout(features=features))
    if a.online and sum(sizes) > len(examples):
        again = f"There are only {len(examples):,} examples, so policies meet them more than once."
        return world._replace(notes=[again])
    return world


def _clusters(a: Request) -> World:
    users = a.users or 200
    clusters = min(5, users) if a.clusters is None else a.clusters
    require(1 <= clusters <= users, "--clusters must be from 1 to the number of users.")
    require(0 <= a.jitter < 1e6, "--jitter must not be negative.")
    require(
        not a.opposite or clusters <= 2 * a.dim, "--opposite takes at most twice --dim clusters."
    )
    planted = PlantedClusters(users, clusters, a.dim, a.jitter, a.seed, a.opposite)
    chunks = planted.situations(a.sizes(300_000, a.actions * a.dim), a.actions, a.world, a.activity)
    return a.played(chunks, pl.Series(range(a.actions)), Layout(user_graph=planted.graph()))


def _ratings(a: Request) -> World:
    from nbreplay.data.simulators.ratings import RatedItems

    if a.fair:
        return _fair_ratings(a)
    require(isinstance(a.source, str | os.PathLike), "a table of ratings needs fair=True.")
    require(a.clusters is None or a.clusters >= 1, "--clusters must be at least 1.")
    rated = RatedItems(read_rating_set(a.source), a.clusters or 0, a.seed)
    chunks = rated.situations(a.sizes(300_000, 3 * a.actions), a.actions)
    return a.played(chunks, rated.ids, Layout(items=rated.items, user_graph=rated.graph))


def _fair_ratings(a: Request) -> World:
    from nbreplay.data.simulators.fair_ratings import FairRatings, Service
    from nbreplay.data.simulators.rating_table import read_rating_table

    require(
        (a.clusters, a.rewards) == (None, None),
        "fair ratings have real users and real rewards. Drop --clusters and --rewards.",
    )
    require(a.visits >= 1, "--visits must be at least 1.")
    table = read_rating_table(a.source, a.map or {}, a.like)
    rated = FairRatings(table, Service(a.users or _USUAL_SERVED, a.visits, a.actions), a.seed)
    most = len(rated.users) * a.visits
    require(
        (a.rows or most) <= most,
        f"{table.name} gives only {most:,} rounds under the seed {a.seed}: {a.visits} visits of "
        f"{len(rated.users):,} users. Ask for fewer, or for more --users or --visits.",
    )
    pooled = a.online and not table.is_likes
    unplayed = None if a.online or table.is_likes else Unplayed(len(rated.users), len(rated.ids))
    layout = Layout(items=rated.items(a.item_groups), user_graph=rated.graph)
    world = a.played(rated.passes(a.rows or most, unplayed), rated.ids, layout)

    def recorded() -> Iterator[pl.DataFrame]:
        users, items = Vocabulary(rated.users), Vocabulary(rated.ids)
        for frame in world.frames:
            if unplayed:
                unplayed.play(users.index(frame["user"]), items.index(frame["action"]))
            yield frame

    notes = [*table.notes, *rated.notes]
    return world._replace(frames=recorded(), offers=a.actions if pooled else None, notes=notes)


def _facets(a: Request) -> World:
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
    return World(structured.facets(sizes, a.actions, a.dim, weights, seen, a.seed), Layout(), count)


def _feedback_graph(a: Request) -> World:
    require(a.world != "square", "--world square is for `simulate clusters`.")
    require(0 <= a.density <= 1, "--density must be from 0 to 1.")
    require(a.rewards in (None, "clicks"), "--rewards must be clicks on a feedback graph.")
    require(a.actions <= 5000, "--actions must be at most 5,000 on a feedback graph.")
    world = _synthetic(a)
    frames = structured.with_side_rewards(world.frames, world.actions, a.density, a.seed)
    return world._replace(frames=frames)


def _graph_search(a: Request) -> World:
    require(a.actions <= a.graphs <= 100_000, "--graphs must be from --actions to 100,000.")
    items, means = structured.graph_items(a.graphs, a.dim, a.seed)
    chunks = structured.offers(a.sizes(100_000, 3 * a.actions), means, a.actions, a.seed)
    return a.played(chunks, items["action"], Layout(items=items))


def _continuous(a: Request) -> World:
    require(
        (a.rewards, a.users, a.actions, a.mean_reward) == (None, 0, 10, 0.5),
        "continuous actions take no --rewards, --users, --actions or --mean-reward.",
    )
    if a.source is None:
        frames = continuous.synthetic(a.sizes(100_000, a.dim), a.dim, a.logging, a.seed)
        return World(frames, Layout({"action": "action"}, continuous=(0.0, 1.0)), 0)
    examples = continuous.LabelledAmounts(a.source, a.label, a.text)
    features = tuple(examples.features.columns)
    frames = examples.rows(a.sizes(100_000, len(features) + 4), a.logging, a.seed)
    return World(frames, Layout({"action": "action"}, features, continuous=examples.limits), 0)


def _preferences(a: Request) -> World:
    require(
        (a.logging, a.rewards, a.users, a.mean_reward) == ("uniform", None, 0, 0.5),
        "preferences take no --logging, --rewards, --users or --mean-reward.",
    )
    require(a.world != "square", "--world square is for `simulate clusters`.")
    require(0 < a.sharpness <= 100, "--sharpness must be over 0 and at most 100.")
    require(a.actions <= 1000, "--actions must be at most 1,000 for preferences.")
    sizes = a.sizes(100_000, a.actions * (a.dim + a.actions))
    frames = preferences.compared(sizes, a.actions, a.dim, a.world, a.sharpness, a.seed)
    return World(frames, Layout({"rival": "rival"}, actions=range(a.actions)), a.actions)


def _search(a: Request) -> World:
    require(a.online, "a search writes no log. Play it with `nbreplay bench search`.")
    require(
        (a.rewards, a.users, a.actions) == (None, 0, 10),
        "a search has its SOURCE's actions and rewards. Drop --rewards, --users and --actions.",
    )
    arms = Arms(a.source, a.map)
    count = len(arms.ids)
    require(
        (a.rows or 1) <= count,
        f"a search tries each action once, and there are {count:,}. Ask for fewer --rounds.",
    )
    chunks = arms.evaluations(a.sizes(min(_USUAL_EVALUATIONS, count), 3 * count))
    world = a.played(chunks, arms.ids, Layout(items=arms.items))
    return world._replace(offers=count, notes=arms.notes)


KINDS: dict[str, Callable[[Request], World]] = {
    "linear": _synthetic,
    "nonlinear": _synthetic,
    "classification": _classification,
    "clusters": _clusters,
    "ratings": _ratings,
    "facets": _facets,
    "feedback-graph": _feedback_graph,
    "graph-search": _graph_search,
    "continuous": _continuous,
    "preferences": _preferences,
    "search": _search,
}
