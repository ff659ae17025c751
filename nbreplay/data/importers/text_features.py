"""`--embed`: columns of text, of a log or of its items, become features."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from nbreplay.data.features.embedding import Embedder
from nbreplay.data.ids import Distinct, Vocabulary
from nbreplay.data.log import Log
from nbreplay.data.schema.roles import find_column, refuse_outcome, require_column
from nbreplay.data.sources.derived import DerivedSource
from nbreplay.errors import require

_CHUNK_VALUES = 1 << 21


def with_embeddings(
    log: Log, names: Sequence[str], model: str, dims: int | None
) -> tuple[Log, list[str]]:
    """The log with NAME_embedding as a feature in place of each NAME, and a note on each.

    The item table wins: a log's copy of an item's column describes the logged action.
    """
    items, source, notes = log.layout.items, DerivedSource(log.own_source), []
    of_items = [find_column(name, [] if items is None else items.columns[1:]) for name in names]
    columns = {
        own or require_column(source, name, "--embed"): bool(own)
        for name, own in zip(names, of_items, strict=True)
    }
    for column, of_item in columns.items():
        schema = items.schema if of_item and items is not None else source.schema
        if not of_item:
            refuse_outcome(source, log.layout, column, "a feature")
        require(
            schema[column] in (pl.String, pl.Categorical, pl.Enum),
            f"{log.name}: column {column!r} is of type {schema[column]}. Give --embed one of text.",
        )
    embedder, features = Embedder(model, dims), log.layout.features
    for column, of_item in columns.items():
        new = f"{column}_embedding"
        if of_item and items is not None:
            texts = items[column].cast(pl.String)
            items = items.drop(column).with_columns(pl.Series(new, embedder(texts)).arr.to_list())
        else:
            texts = _distinct(log, column)
            vectors = pl.Series(embedder(texts)).arr.to_list()
            look_up = partial(_look_up, column, Vocabulary(texts), vectors)
            new = source.add(new, vectors.dtype, [column], look_up)
            source.limit_rows(_CHUNK_VALUES // embedder.width)
            before = log.layout.named(["context"]) if features is None else features
            features = (*(name for name in before if name != column), new)
        whose = "items' " if of_item else ""
        notes.append(f"{texts.n_unique():,} distinct texts became the {whose}feature {new!r}.")
    options = replace(log.options, features=features, items=items)
    return Log(source, options, need_propensities=False), notes


def _distinct(log: Log, column: str) -> pl.Series:
    found = Distinct()
    for batch in log.batches(features=False, columns=[column], logged_only=True):
        found.add(batch.frame[column].cast(pl.String).fill_null(""))
    return found.sorted()


def _look_up(column: str, known: Vocabulary, vectors: pl.Series, frame: pl.DataFrame) -> pl.Series:
    """A missing text is the empty one. Only rows that are left out have an unknown one."""
    return vectors.gather(known.index(frame[column].cast(pl.String).fill_null("")))
