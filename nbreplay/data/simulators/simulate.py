"""`simulate`: a logging policy plays in a world, and its log is written a chunk at a time."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from nbreplay.data.schema.footer import Written, write_log
from nbreplay.data.simulators.kinds import KINDS
from nbreplay.data.simulators.rating_sets import rating_files
from nbreplay.data.simulators.request import Request
from nbreplay.errors import require, require_choice
from nbreplay.storage.arguments import plain_arguments
from nbreplay.storage.guard import refuse_overwrite
from nbreplay.storage.paths import PathLike

_ONLY_FOR = {
    "clusters": ("clusters", "ratings"),
    "world": ("clusters", "feedback-graph", "preferences"),
    "sharpness": ("preferences",),
    "activity": ("clusters",),
    "opposite": ("clusters",),
    "fair": ("ratings",),
    "jitter": ("clusters",),
    "facet_weights": ("facets",),
    "seen_facets": ("facets",),
    "density": ("feedback-graph",),
    "graphs": ("graph-search",),
}
_WITH_SOURCE = ("classification", "ratings", "search")
_ONLY_IF_FAIR = ("like", "visits", "item_groups", "map")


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
    opposite: bool = False,
    fair: bool = False,
    like: float | None = None,
    visits: int = 25,
    item_groups: int | None = None,
    map: Mapping[str, str] | None = None,
    seed: int = 0,
    sharpness: float = 3.0,
) -> Written:
    """Write a simulated log, in which every action's true reward is known.

    The kinds and the keywords are those of `nbreplay simulate`, and docs/simulating.md has both.

    Examples:
        >>> nbreplay.simulate("nonlinear", "log.parquet", rows=500, actions=4).actions
        4
    """
    given = {name: value for name, value in locals().items() if name not in ("kind", "output")}
    request = requested(kind, given)
    refuse_overwrite(output, input_files(request))
    made = KINDS[kind](request)
    written = write_log(output, made.frames, made.layout)
    return Written(str(output), written, made.actions, [], list(made.notes))


def requested(kind: str, given: Mapping[str, Any], online: bool = False) -> Request:
    """`given` holds keywords of `simulate`. Those that do not go with the kind are refused."""
    defaults = inspect.unwrap(simulate).__kwdefaults__
    request = Request(kind=kind, online=online, **{**defaults, **given})
    require_choice("simulation", kind, KINDS)
    require(
        kind == "continuous" or (request.source is None) != (kind in _WITH_SOURCE),
        "`classification`, `ratings` and `search` need a source, and the other kinds take none. "
        "Only `continuous` goes with or without one.",
    )
    command = "bench" if online else "simulate"
    for name in (*_ONLY_FOR, *_ONLY_IF_FAIR):
        if name in _ONLY_FOR:
            fits, home = kind in _ONLY_FOR[name], _ONLY_FOR[name][0]
        else:
            fits = request.fair or (kind, name) == ("search", "map")
            home = "ratings" if online else "ratings --fair"
        require(
            fits or getattr(request, name) == defaults[name],
            f"--{name.replace('_', '-')} is for `{command} {home}`. Leave it out.",
        )
    return request


def input_files(request: Request) -> list[Any]:
    """What no output may replace."""
    return [request.source, *(rating_files(request.source) if request.kind == "ratings" else ())]
