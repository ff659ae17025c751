"""What a simulation is asked for, and the world that answers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nbreplay.data.reading.shape import MAX_CANDIDATES
from nbreplay.data.schema.roles import Layout
from nbreplay.data.simulators.logging_policy import logged
from nbreplay.data.simulators.worlds import SimulatedRows
from nbreplay.data.validation import MAX_FEATURES
from nbreplay.errors import require, require_choice

_ONLINE_ROUNDS = 10_000
_CHUNK_VALUES = 1 << 21
_MAX_USER_VALUES = 1 << 28


class World(NamedTuple):
    """A log that is yet to be written.

    Attributes:
        actions: how many there are; 0 where they are continuous.
        rewards: how a reward is drawn from its mean, as `paid` names it.
        offers: if the candidates are a pool, how many unplayed ones a policy is to be offered.
    """

    frames: Iterator[pl.DataFrame]
    layout: Layout
    actions: int
    rewards: str = "exact"
    offers: int | None = None
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Request:
    """The options of `simulate`. If `online`, policies will play in the world, and no logger."""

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
    opposite: bool
    fair: bool
    like: float | None
    visits: int
    item_groups: int | None
    map: Mapping[str, str] | None
    sharpness: float
    seed: int
    online: bool

    def __post_init__(self) -> None:
        require_choice("logging", self.logging, ("uniform", "softmax"))
        require_choice("rewards", self.rewards or "clicks", ("clicks", "money", "normal"))
        require_choice("world", self.world, ("linear", "nonlinear", "square", "fixed"))
        is_fixed = self.world == "fixed"
        require(self.kind == "preferences" or not is_fixed, "--world fixed is for preferences.")
        require_choice("activity", self.activity, ("even", "long-tailed"))
        require(self.rows is None or self.rows >= 1, "--rows must be at least 1.")
        require(self.seed >= 0, "--seed must not be negative.")
        most = MAX_CANDIDATES
        require(2 <= self.actions <= most, f"--actions must be from 2 to {most:,}.")
        require(2 <= self.dim <= MAX_FEATURES, f"--dim must be from 2 to {MAX_FEATURES:,}.")
        most = _MAX_USER_VALUES // self.dim
        require(0 <= self.users <= most, f"--users must be from 0 to {most:,} at this --dim.")

    def sizes(self, usual_rows: int, width: int) -> list[int]:
        usual_rows = min(usual_rows, _ONLINE_ROUNDS) if self.online else usual_rows
        rows, size = self.rows or usual_rows, min(max(_CHUNK_VALUES // width, 1), 1 << 15)
        return [min(size, rows - start) for start in range(0, rows, size)]

    def played(self, chunks: Iterator[SimulatedRows], ids: pl.Series, layout: Layout) -> World:
        rng = np.random.default_rng([self.seed, 2])
        is_real = self.fair or self.kind == "search"
        usual = "exact" if is_real else "normal" if self.kind == "clusters" else "clicks"
        rewards = self.rewards or usual
        frames = (logged(chunk, ids, self.logging, rewards, rng) for chunk in chunks)
        return World(frames, replace(layout, actions=ids.to_list()), len(ids), rewards)
