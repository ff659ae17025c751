"""From whatever a user gives as a log to a source of its rows."""

import os
from typing import Any

from nbreplay.data.source import Source
from nbreplay.data.sources.in_memory import TableSource
from nbreplay.data.sources.late_rewards import with_late_rewards
from nbreplay.data.sources.parquet import ParquetSource
from nbreplay.data.sources.structs import unpacked


def open_source(log: Any) -> Source:
    """The source for a path or URL, a list of them, or a table."""
    if isinstance(log, Source):
        return log
    paths = log if isinstance(log, list | tuple) else [log]
    if paths and all(isinstance(each, str | os.PathLike) for each in paths):
        source = ParquetSource(paths)
        return unpacked(with_late_rewards(source) if all(map(os.path.isdir, paths)) else source)
    return unpacked(TableSource(log))
