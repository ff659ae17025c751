"""MovieLens and the HetRec Last.fm set, from their own files."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from nbreplay.data.schema.roles import require_column
from nbreplay.data.side_tables.items import open_table, read_features
from nbreplay.errors import InputError
from nbreplay.storage.paths import PathLike

_LIKED = 4.0
PLAYS, _FRIENDS = "user_artists.dat", "user_friends.dat"
_TABLES = ("ratings.csv", "ratings.parquet", PLAYS)
_OTHERS = ("movies.csv", "user_taggedartists.dat", _FRIENDS)
_FRIEND_COLUMNS = {"userID": "one", "friendID": "other"}


@dataclass(frozen=True)
class RatingSet:
    """A public set of ratings, as it was read.

    Attributes:
        likes: `user` and `item`.
        tags: `item` and `tag`, a row for each time that it was given.
        described_by_tags: whether items' features come from their tags, and not from the likes.
        friends: `one` and `other`, if users have them.
    """

    likes: pl.DataFrame
    tags: pl.DataFrame
    described_by_tags: bool = True
    friends: pl.DataFrame | None = None


def read_rating_set(source: PathLike) -> RatingSet:
    """`source` is the set's folder, or a file in it. The files may be gzipped."""
    folder = _folder(source)
    if _find(folder, "ratings.csv") and _find(folder, "movies.csv"):
        ratings = _read(folder, "ratings.csv", {"userId": "user", "movieId": "item", "rating": "r"})
        names = {"movieId": "item", "genres": "genres"}
        films = _read(folder, "movies.csv", names, text=["genres"])
        tags = films.select("item", tag=pl.col("genres").str.split("|")).explode(
            "tag", empty_as_null=False
        )
        return RatingSet(ratings.filter(pl.col("r") >= _LIKED)["user", "item"], tags, False)
    if _find(folder, PLAYS):
        return RatingSet(
            _read(folder, PLAYS, {"userID": "user", "artistID": "item"}),
            _read(folder, "user_taggedartists.dat", {"artistID": "item", "tagID": "tag"}),
            friends=_read(folder, _FRIENDS, _FRIEND_COLUMNS),
        )
    raise InputError(
        f"{source} has neither ratings.csv with movies.csv, nor {PLAYS}. Give the folder of "
        "MovieLens or of the HetRec 2011 Last.fm set. Any other table of ratings needs --fair."
    )


def read_friends(folder: Path) -> pl.DataFrame | None:
    """Last.fm's friendships, if their file is there."""
    return _read(folder, _FRIENDS, _FRIEND_COLUMNS) if _find(folder, _FRIENDS) else None


def table_in(source: Any) -> Any:
    """The file of ratings in a public set's folder. Any other source is that table itself."""
    if not isinstance(source, str | os.PathLike) or not os.path.exists(source):
        return source
    return next(filter(None, (_find(Path(source), name) for name in _TABLES)), Path(source))


def rating_files(source: Any) -> list[Path | None]:
    """Those of a public set that may be read."""
    if not isinstance(source, str | os.PathLike):
        return []
    return [_find(_folder(source), name) for name in (*_TABLES, *_OTHERS)]


def _folder(source: PathLike) -> Path:
    return Path(source).parent if Path(source).is_file() else Path(source)


def _find(folder: Path, name: str) -> Path | None:
    return next((file for file in (folder / name, folder / f"{name}.gz") if file.is_file()), None)


def _read(
    folder: Path, name: str, columns: dict[str, str], text: Sequence[str] = ()
) -> pl.DataFrame:
    source = open_table(_find(folder, name) or folder / name, [next(iter(columns))], text)
    key, *others = (require_column(source, column, "a rating set") for column in columns)
    checks = read_features(source, key, others)
    checks.stop()
    pairs = zip((key, *others), columns.values(), strict=True)
    return pl.DataFrame([checks.frame[old].alias(new) for old, new in pairs])
