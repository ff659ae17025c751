"""`--where`: a SQL condition that selects a log's rows."""

import re
from contextlib import suppress

import polars as pl

from nbreplay.data.schema.roles import require_column
from nbreplay.data.source import Source
from nbreplay.errors import InputError, first_line

_BARE_USER = re.compile(r"""('[^']*'|"[^"]*"|`[^`]*`)|(?<![\w.])user\b""", re.IGNORECASE)
"""Outside quotes, SQL would take the name of this role for a function."""
_TYPED_TIME = re.compile(
    r"""\b(?:DATE|TIMESTAMP(?:TZ)?)\s+('[^']*')|('[^']*'|"[^"]*")""", re.IGNORECASE
)


class Where:
    """A SQL condition on single rows."""

    def __init__(self, source: Source, sql: str) -> None:
        self._given = sql
        self._sql = _BARE_USER.sub(lambda found: found[1] or '"user"', sql)
        try:
            condition = pl.sql_expr(self._sql)
        except pl.exceptions.PolarsError as error:
            raise self._refusal(first_line(error)) from error
        names = condition.meta.root_names()
        self._spelled = {name: require_column(source, name, "--where") for name in names}
        self.columns = list(self._spelled.values())
        empty = pl.DataFrame(schema={name: source.schema[name] for name in self.columns})
        schema = {name: source.schema[column] for name, column in self._spelled.items()}
        try:
            self.apply(empty)
        except InputError:
            # polars compares a plain string with times of any zone, and with times that are text.
            self._sql = _TYPED_TIME.sub(lambda found: found[1] or found[2], self._sql)
            self.apply(empty)
        if not self._is_about_one_row(schema):
            raise self._refusal("it looks at other rows")

    def _is_about_one_row(self, schema: dict[str, pl.DataType]) -> bool:
        """Outside a whole query polars compares no time with text, so then times count as text."""
        condition = pl.sql_expr(self._sql).meta
        with suppress(pl.exceptions.PolarsError):
            return condition.is_row_separable(schema=schema)
        as_text = {
            name: pl.String() if each.is_temporal() else each for name, each in schema.items()
        }
        try:
            return condition.is_row_separable(schema=as_text)
        except pl.exceptions.PolarsError as error:
            raise self._refusal(first_line(error)) from error

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        spelled = (frame[column].alias(name) for name, column in self._spelled.items())
        try:
            kept = frame.with_columns(spelled).sql(f"SELECT * FROM self WHERE {self._sql}")
        except pl.exceptions.PolarsError as error:
            raise self._refusal(first_line(error)) from error
        return kept[frame.columns]

    def _refusal(self, cause: str) -> InputError:
        if "aggregate functions" in cause:
            cause = "it looks at other rows"
        if "date/datetime/time" in cause:
            cause = "it compares a time with text that is not written as '2024-02-01' is"
        return InputError(
            f"--where {self._given!r} cannot be used: {cause}. Give a SQL condition on one row, "
            """such as "country = 'FR' AND age > 30"."""
        )
