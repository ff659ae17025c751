"""`import table`: CSV files to a log."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from nbreplay.data.csv_source import CsvSource
from nbreplay.data.csv_types import CsvOptions, Use
from nbreplay.data.items import item_rows, open_table
from nbreplay.data.layout import resolve_layout
from nbreplay.data.log import Log
from nbreplay.data.outputs import refuse_overwrite
from nbreplay.data.schema import LogOptions, find_column, require_column, resolve_roles
from nbreplay.data.source import PathLike
from nbreplay.data.stored import Written, write_log

_USES = {
    **dict.fromkeys(("action", "user", "impression", "event_id", "cluster"), Use.ID),
    **dict.fromkeys(("reward", "propensity", "position", "weight"), Use.NUMBER),
    "timestamp": Use.TIME,
}


def import_table(
    sources: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    map: Mapping[str, str] | None = None,
    features: Sequence[str] | None = None,
    items: Any = None,
    logging: str | None = None,
    where: str | None = None,
    on_invalid: str = "stop",
    text: Sequence[str] = (),
    decimal_comma: bool = False,
    time_format: str | None = None,
    encoding: str = "utf-8",
) -> Written:
    """Check CSV files and write them as one log that remembers its roles, features and items.

    Every column is kept under its own name. The options are those of `nbreplay import table`.
    """
    paths = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    refuse_overwrite(output, [*paths, items])
    options = LogOptions(map or {}, features, items, logging, where, on_invalid)
    uses, dialect = _uses(options.map, text), CsvOptions(decimal_comma, time_format, encoding)
    source = CsvSource(paths, uses, dialect)
    if items is not None:
        key = resolve_roles(source, options.map)["action"]
        options = replace(options, items=open_table(items, [key, "action"], text, dialect))
    for name in text:
        if items is None or not find_column(name, options.items.schema):
            require_column(source, name, "--text")
    source.check(resolve_layout(source, replace(options, items=None)).features or ())
    log = Log(source, options, need_propensities=False)
    layout, columns = log.own_layout, log.own_columns
    if layout.items is not None:
        item_rows(layout.items, log.actions, log.name)
    if log.survey.rows == source.rows:
        # Files that were imported apart can then be read together.
        layout = replace(layout, actions=None, first_position=1)
    frames = (batch.frame[columns] for batch in log.batches(features=False, columns=columns))
    rows = write_log(output, frames, layout)
    warnings = list(log.warnings().values())
    if not layout.has_propensities:
        warnings.append(
            "The log has no propensities. To evaluate on it, add --map propensity=COLUMN, or "
            "--logging uniform if actions were drawn uniformly, or else --logging estimate."
        )
    return Written(str(output), rows, len(log.actions), warnings)


def _uses(mapped: Mapping[str, str], text: Sequence[str]) -> dict[str, Use]:
    by_default = {role: use for role, use in _USES.items() if role not in (*mapped, "weight")}
    stated = {name: _USES[role] for role, name in mapped.items() if name and role in _USES}
    return by_default | stated | dict.fromkeys(text, Use.TEXT)
