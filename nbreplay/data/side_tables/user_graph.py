"""Who knows whom: a list of edges between users."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from nbreplay.arrays import Floats, Ints
from nbreplay.data.ids import Vocabulary, as_ids
from nbreplay.data.schema.roles import find_column
from nbreplay.data.side_tables.items import open_table, read_features
from nbreplay.data.sources.csv_file import UNNAMED
from nbreplay.errors import listing, require


@dataclass(frozen=True)
class UserGraph:
    """Each edge between two different users, once.

    Attributes:
        unknown: how many of the table's rows name a user who is not among these.
    """

    ends: Ints
    weights: Floats
    unknown: int


def read_user_graph(table: Any) -> pl.DataFrame:
    """`one`, `other` and `weight`, from a table's two columns of ids and its optional `weight`."""
    source = open_table(table, [], all_ids=True)
    weight = find_column("weight", source.schema)
    ends = [name for name in source.schema if name != weight and not name.startswith(UNNAMED)]
    require(
        len(ends) == 2,
        f"{source.name}: a user graph needs a header, two columns of user ids and perhaps a "
        f"`weight`. The columns are {listing(source.schema)}.",
    )
    require(
        not all(name.isdigit() for name in ends),
        f"{source.name}: its first line is an edge. Add a header, such as user,friend.",
    )
    ids = []
    for name in ends:
        checks = read_features(source, name, [weight] if weight else [])
        weights = checks.numbers(weight) if weight else np.ones(source.rows)
        checks.flag(weights <= 0, weight or name, "is not positive", "Leave that edge out")
        checks.stop()
        ids.append(as_ids(checks.frame[name]))
    return pl.DataFrame({"one": ids[0], "other": ids[1], "weight": weights})


def index_graph(edges: pl.DataFrame, users: Vocabulary) -> UserGraph:
    """An edge that is listed twice, or both ways, keeps its greatest weight."""
    one, other = users.index(edges["one"]), users.index(edges["other"])
    low, high = np.minimum(one, other), np.maximum(one, other)
    known = pl.DataFrame({"low": low, "high": high, "weight": edges["weight"]})
    known = known.filter((low >= 0) & (low < high)).group_by("low", "high").max()
    known = known.sort("low", "high")
    ends = known["low", "high"].to_numpy().reshape(-1, 2)
    return UserGraph(ends, known["weight"].to_numpy(), int((low < 0).sum()))
