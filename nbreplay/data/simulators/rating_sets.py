"""MovieLens and the HetRec Last.fm set, from their own files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from nbreplay.data.schema.roles import require_column
from nbreplay.data.side_tables.items import open_table, read_features
from nbreplay.errors import InputError
from nbreplay.storage.paths import PathLike

_LIKED = 4.0
_MOVIELENS = ("ratings.csv", "movies.csv")
_LASTFM = ("user_artists.dat", "user_taggedartists.dat", "user_friends.dat")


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
    if _find(folder, "ratings.csv"):
        ratings = _read(folder, "ratings.csv", {"userId": "user", "movieId": "item", "rating": "r"})
        names = {"movieId": "item", "genres": "genres"}
        films = _read(folder, "movies.csv", names, text=["genres"])
        tags = films.select("item", tag=pl.col("genres").str.split("|")).explode(
            "tag", empty_as_null=False
        )
        return RatingSet(ratings.filter(pl.col("r") >= _LIKED)["user", "item"], tags, False)
    if _find(folder, "user_artists.dat"):
        return RatingSet(
            _read(folder, "user_artists.dat", {"userID": "user", "artistID": "item"}),
            _read(folder, "user_taggedartists.dat", {"artistID": "item", "tagID": "tag"}),
            friends=_read(folder, "user_friends.dat", {"userID": "one", "friendID": "other"}),
        )
    raise InputError(
        f"{source} has neither ratings.csv nor user_artists.dat. Give the folder of MovieLens, or "
        "of the HetRec 2011 Last.fm set."
    )


def rating_files(source: PathLike) -> list[Path | None]:
    """Those that `read_rating_set` may read."""
    return [_find(_folder(source), name) for name in (*_MOVIELENS, *_LASTFM)]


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
