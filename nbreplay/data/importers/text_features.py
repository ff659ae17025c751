"""`--embed`: columns of text, of a log or of its items, become features."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from nbreplay.data.features.embedding import Embedder
from nbreplay.data.ids import Distinct, Vocabulary
from nbreplay.data.log import Log
from nbreplay.data.schema.roles import find_column, refuse_outcome, require_column
from nbreplay.data.source import Source
from nbreplay.data.sources.derived import DerivedSource
from nbreplay.errors import require

_KEY = "__nbreplay_id"
_CHUNK_VALUES = 1 << 21


def with_embeddings(
    log: Log, names: Sequence[str], model: str, dims: int | None
) -> tuple[Log, list[str]]:
    """The log with NAME_embedding as a feature in place of each NAME, and a note on each.

    The item table wins: a log's copy of an item's column describes the logged action. Where the
    actions are texts themselves, their column names those.
    """
    items, source, notes = log.layout.items, DerivedSource(log.own_source), []
    action = log.layout.action_column
    if any(find_column(name, [action]) for name in names):
        items = _with_ids_as_texts(log)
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
    if items is not None and items.columns[0] == _KEY:
        items = items.rename({_KEY: "action"})
    options = replace(log.options, features=features, items=items)
    return Log(source, options, need_propensities=False), notes


def with_texts_of_ids(items: Source, names: Sequence[str]) -> Source:
    """An item table needs a feature. One that has only ids to embed gets a constant until then."""
    if len(items.schema) > 1 or not any(find_column(name, items.schema) for name in names):
        return items
    derived = DerivedSource(items)
    derived.add(
        _KEY,
        pl.Int64(),
        list(items.schema),
        lambda rows: pl.zeros(rows.height, pl.Int64, eager=True),
    )
    return derived


def _with_ids_as_texts(log: Log) -> pl.DataFrame:
    """The item table, with a copy of its ids under the name of the actions' column."""
    items, action = log.layout.items, log.layout.action_column
    ids = log.actions.ids if items is None else items.to_series()
    features = (
        [] if items is None else [each for each in items.get_columns()[1:] if each.name != _KEY]
    )
    return pl.DataFrame([ids.alias(_KEY), *features, ids.alias(action)])


def _distinct(log: Log, column: str) -> pl.Series:
    found = Distinct()
    for batch in log.batches(features=False, columns=[column], logged_only=True):
        found.add(batch.frame[column].cast(pl.String).fill_null(""))
    return found.sorted()


def _look_up(column: str, known: Vocabulary, vectors: pl.Series, frame: pl.DataFrame) -> pl.Series:
    """A missing text is the empty one. Only rows that are left out have an unknown one."""
    return vectors.gather(known.index(frame[column].cast(pl.String).fill_null("")))
