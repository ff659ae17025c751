"""Writing a log: one Parquet file that carries its own layout, and appears whole or not at all."""

import base64
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain, islice

import msgspec
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from nbreplay.data.schema.roles import Layout
from nbreplay.data.source import LAYOUT_KEY, Source
from nbreplay.errors import InputError, first_line, require
from nbreplay.storage.array_file import table_bytes
from nbreplay.storage.atomic import whole_or_absent
from nbreplay.storage.formats import Versioned, decode
from nbreplay.storage.paths import PathLike

LOG_FORMAT = 1
_MOST_FOOTER_BYTES = 100e6


@dataclass(frozen=True)
class Written:
    """What an importer or a simulator wrote. `notes` say what was joined, and what left out."""

    path: str
    rows: int
    actions: int
    warnings: list[str]
    notes: list[str] = field(default_factory=list)


class _Footer(Versioned):
    columns: dict[str, str]
    features: tuple[str, ...] | None
    logging: str | None
    actions: list[int | str] | None
    first_position: int
    items: str | None
    user_graph: str | None = None


def stored_layout(source: Source) -> Layout:
    """The layout in a log's footer; an empty one where another program wrote the file."""
    if source.stored_layout is None:
        return Layout()
    try:
        if_newer = f"{source.name}: a newer nbreplay wrote this log."
        kept = decode(source.stored_layout, _Footer, LOG_FORMAT, if_newer)
        items, user_graph = map(_table, (kept.items, kept.user_graph))
    except (msgspec.DecodeError, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"{source.name}: the stored layout is damaged ({first_line(error)}). Import it again."
        ) from error
    return Layout(
        kept.columns,
        kept.features,
        items,
        kept.logging,
        kept.actions,
        kept.first_position,
        user_graph,
    )


def _table(text: str | None) -> pl.DataFrame | None:
    return pl.read_parquet(base64.b85decode(text)) if text else None


def _text(table: pl.DataFrame | None) -> str | None:
    return None if table is None else base64.b85encode(table_bytes(table).tobytes()).decode()


def require_small_tables(size: int) -> None:
    """Readers of Parquet refuse a larger footer."""
    require(
        size <= _MOST_FOOTER_BYTES,
        f"the items and the user graph would take {size / 1e6:,.0f} MB in the log, over the "
        f"limit of {_MOST_FOOTER_BYTES / 1e6:,.0f}. Use fewer items, features or --embed-dims.",
    )


def footer(layout: Layout) -> bytes:
    actions = None if layout.actions is None else list(layout.actions)
    columns = dict(layout.columns)
    return msgspec.json.encode(
        _Footer(
            LOG_FORMAT,
            columns,
            layout.features,
            layout.logging,
            actions,
            layout.first_position,
            _text(layout.items),
            _text(layout.user_graph),
        )
    )


def write_log(path: PathLike, frames: Iterable[pl.DataFrame], layout: Layout) -> int:
    """Write a row group per frame, and return the number of rows. No frame makes no file."""
    rows, writer, rest = 0, None, iter(frames)
    if not (first := list(islice(rest, 1))):
        return 0
    require_small_tables(len(stored := footer(layout)))
    with whole_or_absent(path) as draft, ExitStack() as stack:
        for frame in chain(first, rest):
            table = frame.to_arrow(compat_level=pl.CompatLevel.oldest())
            if writer is None:
                plain = [each.name for each in table.schema if not pa.types.is_nested(each.type)]
                writer = pq.ParquetWriter(
                    draft, table.schema, use_dictionary=plain, write_page_checksum=True
                )
                stack.enter_context(writer).add_key_value_metadata({LAYOUT_KEY: stored})
            writer.write_table(table)
            rows += frame.height
    return rows
