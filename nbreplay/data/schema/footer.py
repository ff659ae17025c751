"""Writing a log: one Parquet file that carries its own layout, and appears whole or not at all."""

import base64
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice

import msgspec
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from nbreplay.data.schema.roles import ROLES, Layout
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
    logger = kept.logging, kept.logging_temperature
    return frozenset(kept.columns.items()), kept.features, logger, kept.items, kept.user_graph


@contextmanager
def _damage(source: Source) -> Iterator[None]:
    try:
        yield
    except (msgspec.DecodeError, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"{source.name}: the stored layout is damaged ({first_line(error)}). Import it again."
        ) from error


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
    columns = {role: name for role, name in layout.columns.items() if role in ROLES}
    return msgspec.json.encode(
        _Footer(
            format=LOG_FORMAT,
            columns=columns if layout.has_actions else columns | {"action": ""},
            features=layout.features,
            logging=layout.logging,
            actions=actions if layout.has_actions else None,
            first_position=layout.first_position,
            items=_text(layout.items),
            user_graph=_text(layout.user_graph),
            categories=layout.categories,
            skipped=dict(layout.skipped),
            logging_temperature=layout.logging_temperature,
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
