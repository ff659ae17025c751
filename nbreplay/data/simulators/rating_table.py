"""Any table of ratings or likes, with a row for each user and item."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nbreplay.arrays import numbers
from nbreplay.data.ids import as_ids
from nbreplay.data.schema.roles import require_column
from nbreplay.data.side_tables.items import UNNAMED_INDEX, open_table, read_features
from nbreplay.data.simulators.rating_sets import PLAYS, read_friends, table_in
from nbreplay.data.source import Source
from nbreplay.errors import listing, require, require_choice

_USUAL_NAMES = {
    "user": ("user", "user_id", "userid"),
    "action": (
        *("action", "item", "item_id", "itemid", "movie", "movie_id", "movieid"),
        *("artistid", "joke", "joke_id", "jokeid"),
    ),
    "reward": ("reward", "rating", "ratings", "stars", "score"),
}
_HOLDS = {"user": "users", "action": "items", "reward": "ratings"}


@dataclass(frozen=True)
class RatingTable:
    """A table of ratings, as it was read.

    Attributes:
        pairs: `user` and `item`, and a `rating` unless each row is a like. No pair comes twice.
        friends: `one` and `other`, if users have them.
    """

    name: str
    pairs: pl.DataFrame
    friends: pl.DataFrame | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def is_likes(self) -> bool:
        return "rating" not in self.pairs


def read_rating_table(given: Any, mapping: Mapping[str, str], like: float | None) -> RatingTable:
    """`given` is a table, a file, or the folder of a public set.

    Args:
        mapping: the columns of the roles user, action and reward, where their names are unusual.
        like: the least rating that counts as a like. Without it, ratings stay ratings.
    """
    table = table_in(given)
    is_lastfm = isinstance(table, Path) and table.name.startswith(PLAYS)
    keys = [*_USUAL_NAMES["user"], *_USUAL_NAMES["action"]]
    keys += [column for role, column in mapping.items() if role != "reward"]
    source = open_table(table, keys)
    columns = _columns(source, {"reward": "", **mapping} if is_lastfm else mapping)
    pairs, notes = _without_repeats(_checked(source, columns))
    if "reward" not in (*columns, *mapping) and not is_lastfm:
        notes.append(f"{source.name} has no column of ratings, so each row counts as a like.")
    if like is not None:
        require("rating" in pairs, f"{source.name} has no ratings, only likes. Drop --like.")
        pairs = pairs.filter(pl.col("rating") >= like).drop("rating")
        require(pairs.height > 0, f"{source.name}: no rating reaches {like:g}. Lower --like.")
    friends = read_friends(table.parent) if is_lastfm else None
    return RatingTable(source.name, pairs, friends, notes)


def _columns(source: Source, mapping: Mapping[str, str]) -> dict[str, str]:
    """By role. A table with no column beside those of users and items holds likes."""
    for role in mapping:
        require_choice("role", role, _USUAL_NAMES)
    found: dict[str, str] = {}
    for role, usual in _USUAL_NAMES.items():
        if mapping.get(role):
            found[role] = require_column(source, mapping[role], f"the {_HOLDS[role]}")
            continue
        free = [name for name in source.schema if name not in (*found.values(), UNNAMED_INDEX)]
        if role == "reward" and (role in mapping or not free):
            continue
        named = [name for name in free if name.strip().lower().replace(" ", "_") in usual]
        likes = ", or say --map reward= if each row is a like" * (role == "reward")
        require(
            len(named) == 1,
            f"{source.name}: which of {listing(named or free)} holds the {_HOLDS[role]}? Name it "
            f"with --map {role}=COLUMN{likes}.",
        )
        found[role] = named[0]
    require(
        len(set(found.values())) == len(found),
        f"{source.name}: one column is given two roles. Correct --map.",
    )
    return found


def _checked(source: Source, columns: Mapping[str, str]) -> pl.DataFrame:
    user, item, rating = columns["user"], columns["action"], columns.get("reward")
    users, items = (
        read_features(source, user, [rating] if rating else []),
        read_features(source, item, []),
    )
    if rating:
        ratings = numbers(users.present(rating).cast(pl.Float64, strict=False))
        users.flag(~np.isfinite(ratings), rating, "is not a number")
    users.stop()
    items.stop()
    pairs = pl.DataFrame({"user": as_ids(users.frame[user]), "item": as_ids(items.frame[item])})
    return pairs.with_columns(rating=ratings) if rating else pairs


def _without_repeats(pairs: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    once = pairs.group_by("user", "item", maintain_order=True).mean().sort("user", "item")
    repeats = pairs.height - once.height
    counted = "its mean rating" if "rating" in pairs else "one like"
    note = f"{repeats:,} rows repeat a user and an item. Each such pair counts as {counted}."
    return once, [note] if repeats else []
