"""The world of one seed, written as a log whose candidates and true rewards the policies meet."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from nbreplay.data.schema.footer import write_log
from nbreplay.data.simulators.kinds import KINDS
from nbreplay.data.simulators.request import Request

PLAYABLE = (
    "linear",
    "nonlinear",
    "classification",
    "clusters",
    "ratings",
    "graph-search",
    "preferences",
    "search",
)


@dataclass(frozen=True)
class WrittenWorld:
    """A world in a file. `actions`, `rewards`, `offers` and `notes` are those of its `World`."""

    kind: str
    path: Path
    seed: int
    rounds: int
    users: int
    actions: int
    rewards: str
    offers: int | None
    notes: list[str]


def write_world(request: Request, folder: Path) -> WrittenWorld:
    path, world = folder / f"{request.seed}.parquet", KINDS[request.kind](request)
    rounds, rows = write_log(path, world.frames, world.layout), pl.scan_parquet(path)
    has_users = "user" in rows.collect_schema()
    users = rows.select(pl.col("user").n_unique()).collect().item() if has_users else 0
    facts = world.actions, world.rewards, world.offers, list(world.notes)
    return WrittenWorld(request.kind, path, request.seed, rounds, users, *facts)
