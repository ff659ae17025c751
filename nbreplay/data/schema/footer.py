"""Writing a log: one Parquet file that carries its own layout, and appears whole or not at all."""

import base64
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgspec
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from nbreplay.data.schema.items_file import digest_in, read_beside, written_beside
from nbreplay.data.schema.roles import Layout
from nbreplay.data.source import LAYOUT_KEY, Source
from nbreplay.errors import InputError, first_line, require
from nbreplay.storage.array_file import table_bytes
from nbreplay.storage.atomic import whole_or_absent
from nbreplay.storage.formats import Versioned, decode
from nbreplay.storage.paths import PathLike

LOG_FORMAT = 1
_MOST_FOOTER_BYTES = 100e6
_WORDS_AT_A_TIME = 1 << 16
"""Python's base 85 makes an object for each word of four bytes."""


@dataclass(frozen=True)
class Written:
    """What an importer or a simulator wrote. `notes` say what was joined, and what left out.

    `actions` is 0 where they are continuous.
    """

    path: str
    rows: int
    actions: int
    warnings: list[str]
    notes: list[str] = field(default_factory=list)


class _Footer(Versioned, omit_defaults=True):
    columns: dict[str, str]
    features: tuple[str, ...] | None
    logging: str | None
    actions: list[int | str] | None
    first_position: int
    items: str | None
    user_graph: str | None = None
    categories: tuple[str, ...] = ()
    skipped: dict[str, int] = {}
    logging_temperature: float = 1.0
    continuous: tuple[float, float] | None = None
    items_file: str | None = None
    hashed_from: str | None = None


def stored_layout(source: Source) -> Layout:
    """The layout in the footers of a log's files; an empty one where another program wrote them.

    Files that were imported apart may differ in their actions, their slots and what was skipped.
    """
    footers = _footers(source)
    if footers == [None]:
        return Layout()
    if len({_must_agree(each) for each in footers}) > 1:
        raise InputError(
            f"{source.name}: the files were imported with different roles, features or items. "
            "Import their sources together, or with the same options."
        )
    kept = list(filter(None, footers))
    listed = [action for each in kept for action in each.actions or ()]
    if len(set(map(type, listed))) > 1:
        listed = list(map(str, listed))
    with _damage(source):
        items, user_graph = map(_table, (kept[0].items, kept[0].user_graph))
        items = read_beside(source, kept[0].items_file) if kept[0].items_file else items
    return Layout(
        columns=kept[0].columns,
        features=kept[0].features,
        items=items,
        logging=kept[0].logging,
        actions=list(dict.fromkeys(listed)) or None,
        first_position=min(each.first_position for each in kept),
        user_graph=user_graph,
        categories=tuple(sorted({name for each in kept for name in each.categories})),
        skipped=sum((Counter(each.skipped) for each in kept), Counter[str]()),
        logging_temperature=kept[0].logging_temperature,
        continuous=kept[0].continuous,
        hashed_from=kept[0].hashed_from,
    )


def file_layouts(source: Source) -> list[Layout]:
    """The roles, the logger and the actions that each file stores."""
    footers = _footers(source)
    return [
        Layout(each.columns, logging=each.logging, actions=each.actions) if each else Layout()
        for each in (footers if len(footers) > 1 else footers * len(source.parts))
    ]


def _footers(source: Source) -> list[_Footer | None]:
    """One for each file, or one for all if none has any."""
    if_newer = f"{source.name}: a newer nbreplay wrote this log."
    with _damage(source):
        decoded = {
            text: decode(text, _Footer, LOG_FORMAT, if_newer)
            for text in set(source.stored_layouts)
            if text is not None
        }
    return [decoded.get(text or b"") for text in source.stored_layouts] if decoded else [None]


def _must_agree(kept: _Footer | None) -> object:
    if kept is None:
        return None
    logger = kept.logging, kept.logging_temperature, kept.continuous
    tables = kept.items, kept.items_file and digest_in(kept.items_file), kept.user_graph
    return frozenset(kept.columns.items()), kept.features, kept.hashed_from, logger, tables


def agrees_with(stored: bytes | None, other: bytes) -> bool:
    """Whether files with these two footers can be read as one log."""
    if_newer = "a newer nbreplay wrote this log."
    one, two = (decode(e, _Footer, LOG_FORMAT, if_newer) if e else None for e in (stored, other))
    return _must_agree(one) == _must_agree(two)


@contextmanager
def _damage(source: Source) -> Iterator[None]:
    try:
        yield
    except (msgspec.DecodeError, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"{source.name}: the stored layout is damaged ({first_line(error)}). Import it again."
        ) from error


def _table(text: str | None) -> pl.DataFrame | None:
    if not text:
        return None
    step = 5 * _WORDS_AT_A_TIME
    parts = (base64.b85decode(text[at : at + step]) for at in range(0, len(text), step))
    return pl.read_parquet(b"".join(parts))


def _text(table: bytes | None) -> str | None:
    if table is None:
        return None
    step = 4 * _WORDS_AT_A_TIME
    parts = (base64.b85encode(table[at : at + step]) for at in range(0, len(table), step))
    return b"".join(parts).decode()


def _stored(table: pl.DataFrame | None) -> bytes | None:
    return None if table is None else table_bytes(table).tobytes()


def footer(layout: Layout, items_file: str | None = None) -> bytes:
    """`items_file` names the item table's own file, if it lies beside the log."""
    actions = None if layout.actions is None else list(layout.actions)
    columns = layout.stored_roles
    columns |= {"action": layout.action_column} if layout.continuous else {}
    return msgspec.json.encode(
        _Footer(
            format=LOG_FORMAT,
            columns=columns if layout.has_actions else columns | {"action": ""},
            features=layout.features,
            logging=layout.logging,
            actions=actions if layout.has_actions else None,
            first_position=layout.first_position,
            items=None if items_file else _text(_stored(layout.items)),
            items_file=items_file,
            user_graph=_text(_stored(layout.user_graph)),
            continuous=layout.continuous,
            hashed_from=layout.hashed_from,
            categories=layout.categories,
            skipped=dict(layout.skipped),
            logging_temperature=layout.logging_temperature,
        )
    )


def write_log(
    path: PathLike, frames: Iterable[pl.DataFrame], layout: Layout, complete: Collection[str] = ()
) -> int:
    """Write a row group per frame, and return the number of rows. No frame makes no file.

    Args:
        complete: columns of lists that hold no null, which are written faster for that.
    """
    rows, writer, rest = 0, None, iter(frames)
    if not (first := list(islice(rest, 1))):
        return 0
    with whole_or_absent(path) as draft, ExitStack() as stack:
        stored = footer(layout, stack.enter_context(_items_beside(path, layout)))
        require(
            len(stored) <= _MOST_FOOTER_BYTES,
            f"the user graph and the ids would take {len(stored) / 1e6:,.0f} MB in the log, over "
            f"the limit of {_MOST_FOOTER_BYTES / 1e6:,.0f}. Give --user-graph to `evaluate`.",
        )
        for frame in chain(first, rest):
            table = frame.to_arrow(compat_level=pl.CompatLevel.oldest())
            for name in set(complete) & set(table.column_names):
                required = pa.field(name, _without_nulls(table[name].type))
                at = table.column_names.index(name)
                table = table.set_column(at, required, table[name].cast(required.type))
            if writer is None:
                plain = [each.name for each in table.schema if not pa.types.is_nested(each.type)]
                writer = pq.ParquetWriter(
                    draft,
                    table.schema,
                    use_dictionary=plain,
                    write_statistics=plain,
                    write_page_checksum=True,
                )
                stack.enter_context(writer).add_key_value_metadata({LAYOUT_KEY: stored})
            writer.write_table(table)
            rows += frame.height
    return rows


def _without_nulls(kind: Any) -> Any:
    if not pa.types.is_large_list(kind):
        return kind
    return pa.large_list(pa.field("item", _without_nulls(kind.value_type), nullable=False))


def _items_beside(path: PathLike, layout: Layout) -> AbstractContextManager[str | None]:
    """Readers of Parquet refuse a larger footer, so an item table that overfills it gets a file."""
    if (items := _stored(layout.items)) is None:
        return nullcontext()
    size = len(footer(replace(layout, items=None))) + len(',"items":""') + len(items) * 5 / 4
    return written_beside(path, items) if size > _MOST_FOOTER_BYTES else nullcontext()


def shared_items_file(folder: Path, items: pl.DataFrame) -> str:
    """Write an item table for all of a folder's files to name, and give its name."""
    with written_beside(folder / "log", table_bytes(items).tobytes()) as name:
        return name
