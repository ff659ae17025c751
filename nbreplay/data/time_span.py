"""The time that a log's rows cover."""

import math
from contextlib import suppress
from typing import NamedTuple

import polars as pl

from nbreplay.arrays import anonymous
from nbreplay.data.schema.footer import stored_layout
from nbreplay.data.schema.roles import LogOptions, find_column
from nbreplay.data.source import Source

DAY = 86_400


class TimeSpan(NamedTuple):
    """The earliest and the latest time.

    Attributes:
        in_seconds: since 1970, where a time without a zone is UTC. Otherwise they are the log's
            own plain numbers.
    """

    first: float
    last: float
    in_seconds: bool

    def joined(self, other: "TimeSpan") -> "TimeSpan":
        return self._replace(first=min(self.first, other.first), last=max(self.last, other.last))

    @property
    def days(self) -> float | None:
        return (self.last - self.first) / DAY or None if self.in_seconds else None


def time_span(source: Source, options: LogOptions) -> TimeSpan | None:
    """By the role `timestamp`, or else by a column of that name. None where it holds no times."""
    name = options.roles.get("timestamp") or stored_layout(source).get("timestamp") or "timestamp"
    if (column := find_column(name, source.schema)) is None:
        return None
    span = TimeSpan(math.inf, -math.inf, not source.schema[column].is_numeric())
    for frame in source.read([column]):
        times = anonymous(frame[column]).drop_nulls()
        # Unless the year comes first, the day could be taken for the month.
        if times.dtype == pl.String and times.str.contains(r"^\d{4}[-/.]").all():
            with suppress(pl.exceptions.PolarsError):
                times = times.str.to_datetime(time_zone="UTC")
        if span.in_seconds and not isinstance(times.dtype, pl.Datetime | pl.Date):
            return None
        values = (times.dt.epoch("ms") / 1000 if span.in_seconds else times.cast(float)).to_numpy()
        if len(values):
            is_dates = span.in_seconds and not (values % DAY).any()
            span = span.joined(
                span._replace(first=values.min(), last=values.max() + is_dates * DAY)
            )
    return (
        TimeSpan(float(span.first), float(span.last), span.in_seconds)
        if span.first <= span.last
        else None
    )
