"""Joining decisions with their outcomes and their users, and putting them in order of time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import polars as pl

from nbreplay.arrays import is_number
from nbreplay.data.ids import as_ids
from nbreplay.data.importers.staging import ORIGIN, StagedSource, Staging
from nbreplay.data.schema.roles import find_column, require_column
from nbreplay.data.schema.suggestions import suggestion
from nbreplay.data.side_tables.items import UNNAMED_INDEX
from nbreplay.data.source import ROW, Source
from nbreplay.data.sources.csv_types import CsvOptions, as_times
from nbreplay.data.validation import LARGEST, RowValidator
from nbreplay.errors import InputError, listing, require, require_choice
from nbreplay.storage.sql import literal

_RULES = {
    "stop": "max(reward)",
    "sum": "sum(reward)",
    "max": "max(reward)",
    "first": "arg_min(reward, (time, place))",
    "last": "arg_max(reward, (time, place))",
}


@dataclass(frozen=True)
class OutcomeRule:
    """The options of a join with outcomes. docs/importing.md explains each field."""

    window: str | None
    default_reward: float
    duplicates: str

    def __post_init__(self) -> None:
        require_choice("rule for --duplicates", self.duplicates, _RULES)
        require(abs(self.default_reward) < LARGEST, "--default-reward must be a finite number.")


class JoinBuilder:
    """A query that is built up over a draft of the decisions, `d`.

    Attributes:
        notes, warnings: what matched and what did not.
    """

    def __init__(
        self, source: Source, roles: Mapping[str, str], dialect: CsvOptions, staging: Staging
    ) -> None:
        self._source, self._roles, self._dialect, self._staging = source, roles, dialect, staging
        names = source.own_columns
        self._columns = {name: f"d.c{at}" for at, name in enumerate(names)}
        self._tables = staging.draft(source.read(names), names) + " AS d"
        self._order = "d.place"
        self.notes: list[str] = []
        self.warnings: list[str] = []

    def _role(self, role: str, flag: str) -> str:
        require(
            bool(self._roles.get(role)),
            f"{self._source.name}: {flag} needs the role {role}. Name its column with --map "
            f"{role}=COLUMN.{suggestion([role], self._source.schema)}",
        )
        return self._roles[role]

    def _keys(self, name: str, source: Source, columns: Mapping[str, str]) -> None:
        """Define a table with `place` and some checked columns: ids as text, a time, a reward."""

        def frames() -> Iterator[pl.DataFrame]:
            for frame in source.read(list(dict.fromkeys(columns.values()))):
                checks = RowValidator(source, frame)
                read = [self._checked(checks, role, c).alias(role) for role, c in columns.items()]
                checks.stop()
                yield pl.DataFrame([*read, frame[ROW]])

        require(source.rows > 0, f"{source.name} has no rows. Export it again.")
        listed = ", ".join(f'c{at} AS "{role}"' for at, role in enumerate(columns))
        draft = self._staging.draft(frames(), list(columns))
        self._staging.database.execute(f"CREATE VIEW {name} AS SELECT place, {listed} FROM {draft}")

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

    def _refuse_repeats(self, table: str, key: str, source: Source, message: str) -> None:
        again = self._staging.row(
            f"SELECT min(place, 2)[2] AS second, any_value({key.split(',')[0]}) FROM {table} "
            f"GROUP BY {key} HAVING count(*) > 1 ORDER BY second LIMIT 1"
        )
        if again:
            file, row = source.locate(again[0])
            raise InputError(f"{file}: at {row}, " + message.format(repr(again[1])))

    def add_outcomes(self, outcomes: Source, reward: str, rule: OutcomeRule) -> None:
        """Where both tables have the action, it is part of the key, as slates need."""
        staging, own = self._staging, {"event": self._role("event_id", "--outcomes")}
        theirs = {"event": require_column(outcomes, own["event"], "the event id"), "reward": reward}
        if action := find_column(self._roles["action"], outcomes.schema):
            own["action"], theirs["action"] = self._roles["action"], action
        clock = self._role("timestamp", "--window") if rule.window else self._roles.get("timestamp")
        if clock and rule.window:
            own["time"], theirs["time"] = clock, require_column(outcomes, clock, "--window")
        elif clock and rule.duplicates in ("first", "last") and find_column(clock, outcomes.schema):
            theirs["time"] = require_column(outcomes, clock, "--duplicates")
        self._keys("decided", self._source, own)
        self._keys("seen", outcomes, theirs)
        key = "event, action" if action else "event"
        remedy = "Keep one row per event, or for slates give the outcomes the action's column too."
        self._refuse_repeats("decided", key, self._source, f"the event {{}} comes again. {remedy}")
        window = self._window(
            rule.window,
            self._source.schema.get(clock or ""),
            outcomes.schema.get(theirs.get("time", "")),
        )
        timing = "'counted'"
        if window:
            timing = (
                "CASE WHEN s.time < d.time THEN 'early' "
                f"WHEN s.time > d.time + {window} THEN 'late' ELSE 'counted' END"
            )
        staging.database.execute(
            "CREATE TABLE matched AS SELECT s.place, event, d.place AS decision, reward, "
            f"{'s.time' if 'time' in theirs else '0'} AS time, "
            f"if(d.place IS NULL, 'unknown', {timing}) AS fate "
            f"FROM seen AS s LEFT JOIN decided AS d USING ({key});"
            "CREATE VIEW counted AS FROM matched WHERE fate = 'counted'"
        )
        if rule.duplicates == "stop":
            message = (
                "the event {} has a second outcome. Give --duplicates first, last, sum or max."
            )
            self._refuse_repeats("counted", "event, decision", outcomes, message)
        self._report_outcomes(outcomes, rule, window)
        paid = (
            f"SELECT decision, {_RULES[rule.duplicates]} AS reward FROM counted GROUP BY decision"
        )
        self._tables += f" LEFT JOIN ({paid}) AS o ON o.decision = d.place"
        self._columns[reward] = f"coalesce(o.reward, '{float(rule.default_reward)!r}'::DOUBLE)"

    def _window(self, window: str | None, *clocks: pl.DataType | None) -> str | None:
        if not window:
            return None
        numeric = {bool(each and each.is_numeric()) for each in clocks}
        require(
            len(numeric) == 1,
            "one table's times are numbers, and the other's not. Make them alike.",
        )
        kind, remedy = "INTERVAL", "Give a length with its unit, such as 30m, 2h or 7d."
        if True in numeric:
            kind, remedy = "DOUBLE", "The times are plain numbers, so give it as one in their unit."
        value = f"TRY_CAST({literal(window)} AS {kind})"
        bare = kind == "INTERVAL" and not any(letter.isalpha() for letter in window)
        (fits,) = self._staging.row(f"SELECT {value} > {value} * 0")
        require(bool(fits) and not bare, f"--window {window} cannot be used. {remedy}")
        return value

    def _report_outcomes(self, outcomes: Source, rule: OutcomeRule, window: str | None) -> None:
        staging, rows = self._staging, self._source.rows
        fates = dict(
            staging.database.execute("SELECT fate, count(*) FROM matched GROUP BY fate").fetchall()
        )
        require(
            fates.get("unknown", 0) < outcomes.rows,
            f"no event of {outcomes.name} is in {self._source.name}. Check their ids.",
        )
        (paid,) = staging.row("SELECT count(DISTINCT decision) FROM counted")
        self.notes.append(
            f"{paid:,} of {rows:,} decisions have an outcome; the other {rows - paid:,} get the "
            f"reward {rule.default_reward:g}."
        )
        counts = {
            "matched no decision": fates.get("unknown"),
            "came before their decision": fates.get("early"),
            "came after the window": fates.get("late"),
            f"were duplicates, taken by {rule.duplicates}": fates.get("counted", 0) - paid,
        }
        rest = "; ".join(f"{n:,} {what}" for what, n in counts.items() if n) or "all were counted"
        self.notes.append(f"Of {outcomes.rows:,} outcomes, {rest}.")
        last = "(SELECT max(time) FROM (SELECT time FROM seen UNION ALL SELECT time FROM decided))"
        if window and (
            young := staging.row(f"SELECT count(*) FROM decided WHERE time + {window} > {last}")[0]
        ):
            self.warnings.append(
                f"The window of the last {young:,} decisions reaches past the last time in either "
                "table. If outcomes were still to come, leave those decisions out with --where."
            )

    def add_users(self, users: Source) -> None:
        own = self._role("user", "--users")
        key = find_column(own, users.schema) or require_column(users, "user", "the users' ids")
        names = [name for name in users.own_columns if name not in (key, UNNAMED_INDEX)]
        twice = [name for name in names if find_column(name, self._columns)]
        require(not twice, f"{users.name}: the log has {listing(twice)} too. Rename one of them.")
        self._keys("served", self._source, {"person": own})
        self._keys("people", users, {"person": key})
        self._refuse_repeats(
            "people", "person", users, "the user {} comes again. Keep one row each."
        )
        lost, unknown = self._staging.row(
            "SELECT count(*), count(DISTINCT person) FROM served ANTI JOIN people USING (person)"
        )
        require(
            lost < self._source.rows, f"{users.name} has none of the log's users. Check its ids."
        )
        (idle,) = self._staging.row("SELECT count(*) FROM people ANTI JOIN served USING (person)")
        self.notes.append(
            f"{users.rows - idle:,} of the {users.rows:,} users of {users.name} are in the log."
        )
        if lost:
            self.warnings.append(
                f"{users.name} lacks {unknown:,} of the log's users, who have {lost:,} rows."
            )
        self._tables += (
            " JOIN served ON served.place = d.place LEFT JOIN people USING (person) "
            f"LEFT JOIN {self._staging.draft(users.read(names), names)} AS u "
            "ON u.place = people.place"
        )
        self._columns |= {name: f"u.c{at}" for at, name in enumerate(names)}

    def sort(self) -> None:
        """Rows of one time keep their order, and an impression goes by its earliest row."""
        keys = {"time": self._role("timestamp", "--sort")}
        time, self._order = "time", "clock.time, d.place"
        if impression := self._roles.get("impression"):
            keys["slate"], self._order = impression, "clock.time, clock.head, d.place"
            time = "min(time) OVER (PARTITION BY slate) AS time, "
            time += "min(place) OVER (PARTITION BY slate) AS head"
        self._keys("times", self._source, keys)
        self._tables += f" JOIN (SELECT place, {time} FROM times) AS clock ON clock.place = d.place"

    def result(self) -> Source:
        listed = ", ".join(f"{sql} AS c{at}" for at, sql in enumerate(self._columns.values()))
        rows = self._staging.database.sql(
            f"SELECT {listed}, d.origin FROM {self._tables} ORDER BY {self._order}"
        )
        names = dict(zip(rows.columns, [*self._columns, ORIGIN], strict=True))
        return StagedSource(
            self._staging.write(f.rename(names) for f in self._staging.frames(rows)), self._source
        )
