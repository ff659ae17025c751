"""Joining other tables to the decisions, and putting them in order of time."""

from collections.abc import Iterator, Mapping

import polars as pl

from nbreplay.arrays import is_number
from nbreplay.data.cells.column_type import CsvOptions
from nbreplay.data.cells.parsing import as_times
from nbreplay.data.ids import as_ids
from nbreplay.data.importers.staging import ORIGIN, StagedSource, Staging
from nbreplay.data.schema.roles import find_column, require_column
from nbreplay.data.schema.suggestions import suggestion
from nbreplay.data.side_tables.items import UNNAMED_INDEX
from nbreplay.data.source import ROW, Source
from nbreplay.data.validation import RowValidator
from nbreplay.errors import InputError, listing, require


class JoinBuilder:
    """A query that is built up over a draft of the decisions, `d`.

    Attributes:
        notes, warnings: what matched and what did not.
    """

    def __init__(
        self, source: Source, roles: Mapping[str, str], dialect: CsvOptions, staging: Staging
    ) -> None:
        self.source, self.roles, self._dialect, self.staging = source, roles, dialect, staging
        names = source.own_columns
        self._columns = {name: f"d.c{at}" for at, name in enumerate(names)}
        self._tables = staging.draft(source.read(names), names) + " AS d"
        self._order = "d.place"
        self.notes: list[str] = []
        self.warnings: list[str] = []

    def role(self, role: str, flag: str) -> str:
        require(
            bool(self.roles.get(role)),
            f"{self.source.name}: {flag} needs the role {role}. Name its column with --map "
            f"{role}=COLUMN.{suggestion([role], self.source.schema)}",
        )
        return self.roles[role]

    def define_keys(self, name: str, source: Source, columns: Mapping[str, str]) -> None:
        """Define a table with `place` and some checked columns: ids as text, a time, a reward."""

        def frames() -> Iterator[pl.DataFrame]:
            for frame in source.read(list(dict.fromkeys(columns.values()))):
                checks = RowValidator(source, frame)
                read = [self._checked(checks, role, c).alias(role) for role, c in columns.items()]
                checks.stop()
                yield pl.DataFrame([*read, frame[ROW]])

        require(source.rows > 0, f"{source.name} has no rows. Export it again.")
        listed = ", ".join(f'c{at} AS "{role}"' for at, role in enumerate(columns))
        draft = self.staging.draft(frames(), list(columns))
        self.staging.database.execute(f"CREATE VIEW {name} AS SELECT place, {listed} FROM {draft}")

    def _checked(self, checks: RowValidator, role: str, column: str) -> pl.Series:
        values = checks.present(column)
        name = checks.source.name
        require(not values.dtype.is_nested(), f"{name}: column {column!r} must hold single values.")
        if role == "reward":
            require(is_number(values.dtype), f"{name}: column {column!r} must hold numbers.")
            return pl.Series(checks.numbers(column))
        if role != "time":
            ids = as_ids(values).cast(pl.String)
            checks.flag(ids.is_null().to_numpy(), column, "is not a whole number or a string")
            return ids
        if values.dtype.is_numeric():
            checks.numbers(column)
            return values
        if not values.dtype.is_temporal():
            values = as_times(values.cast(pl.String), self._dialect.time_format)
            remedy = "Give its form with --time-format, such as '%d/%m/%Y %H:%M'"
            checks.flag(values.is_null().to_numpy(), column, "is no time in a known form", remedy)
        return values.cast(pl.Datetime("us", "UTC"))

    def refuse_repeats(self, table: str, key: str, source: Source, message: str) -> None:
        again = self.staging.row(
            f"SELECT min(place, 2)[2] AS second, any_value({key.split(',')[0]}) FROM {table} "
            f"GROUP BY {key} HAVING count(*) > 1 ORDER BY second LIMIT 1"
        )
        if again:
            file, row = source.locate(again[0])
            raise InputError(f"{file}: at {row}, " + message.format(repr(again[1])))

    def join(self, table: str, columns: Mapping[str, str]) -> None:
        """Add a JOIN clause, and the SQL of the columns that it gives."""
        self._tables += f" {table}"
        self._columns |= columns

    def add_users(self, users: Source) -> None:
        own = self.role("user", "--users")
        key = find_column(own, users.schema) or require_column(users, "user", "the users' ids")
        names = [name for name in users.own_columns if name not in (key, UNNAMED_INDEX)]
        twice = [name for name in names if find_column(name, self._columns)]
        require(not twice, f"{users.name}: the log has {listing(twice)} too. Rename one of them.")
        self.define_keys("served", self.source, {"person": own})
        self.define_keys("people", users, {"person": key})
        self.refuse_repeats(
            "people", "person", users, "the user {} comes again. Keep one row each."
        )
        lost, unknown = self.staging.row(
            "SELECT count(*), count(DISTINCT person) FROM served ANTI JOIN people USING (person)"
        )
        require(
            lost < self.source.rows, f"{users.name} has none of the log's users. Check its ids."
        )
        (idle,) = self.staging.row("SELECT count(*) FROM people ANTI JOIN served USING (person)")
        self.notes.append(
            f"{users.rows - idle:,} of the {users.rows:,} users of {users.name} are in the log."
        )
        if lost:
            self.warnings.append(
                f"{users.name} lacks {unknown:,} of the log's users, who have {lost:,} rows."
            )
        self.join(
            "JOIN served ON served.place = d.place LEFT JOIN people USING (person) "
            f"LEFT JOIN {self.staging.draft(users.read(names), names)} AS u "
            "ON u.place = people.place",
            {name: f"u.c{at}" for at, name in enumerate(names)},
        )

    def sort(self) -> None:
        """Rows of one time keep their order, and an impression goes by its earliest row."""
        keys = {"time": self.role("timestamp", "--sort")}
        time, self._order = "time", "clock.time, d.place"
        if impression := self.roles.get("impression"):
            keys["slate"], self._order = impression, "clock.time, clock.head, d.place"
            time = "min(time) OVER (PARTITION BY slate) AS time, "
            time += "min(place) OVER (PARTITION BY slate) AS head"
        self.define_keys("times", self.source, keys)
        self._tables += f" JOIN (SELECT place, {time} FROM times) AS clock ON clock.place = d.place"

    def result(self) -> Source:
        listed = ", ".join(f"{sql} AS c{at}" for at, sql in enumerate(self._columns.values()))
        rows = self.staging.database.sql(
            f"SELECT {listed}, d.origin FROM {self._tables} ORDER BY {self._order}"
        )
        names = [*self._columns, ORIGIN]
        frames = (pl.DataFrame(dict(zip(names, f, strict=True))) for f in self.staging.frames(rows))
        return StagedSource(self.staging.write(frames), self.source)
