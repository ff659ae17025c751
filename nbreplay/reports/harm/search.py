"""Finds hurt groups that nobody named: rules from one half of the users, tested on the other."""

from collections.abc import Mapping, Sequence
from itertools import count

import numpy as np
import polars as pl

from nbreplay.arrays import Floats
from nbreplay.replay.results.standings import HurtGroup
from nbreplay.replay.trace.manifest import Manifest
from nbreplay.reports.database import Connection
from nbreplay.reports.groupings import user_columns
from nbreplay.reports.harm.rules import Column, Rule, find_rules
from nbreplay.reports.harm.testing import tested
from nbreplay.storage.sql import literal, quoted

_MOST_ROWS, _MOST_COLUMNS, _RULES_A_HALF = 500_000, 20, 3
_NUMBERS = ("tinyint", "smallint", "integer", "bigint", "hugeint", "float", "double", "decimal")
_SAME_GROUP = 0.5
"""A rule names no new group if this share of its rows are in groups that are named already."""


class RuleSearch:
    """The columns that were known before the choice, on a sample of the run's users."""

    def __init__(self, connection: Connection, manifest: Manifest, versus: str) -> None:
        self._connection, self._manifest, self._versus = connection, manifest, literal(versus)
        sources = self._sources()
        joined = 'LEFT JOIN users ON trace."user"::VARCHAR = users."user"'
        values = "".join(f", {sql} AS c{at}" for at, sql in enumerate(sources.values()))
        connection.execute(
            "CREATE OR REPLACE TEMP VIEW known AS SELECT trace.row, "
            f"(hash(trace.unit) % 2)::INTEGER AS half{values} FROM trace JOIN log USING (row) "
            f"{joined if user_columns(connection) else ''} "
            "WHERE trace.policy = policies()[1] AND trace.repeat = 0"
        )
        self._sampled = f"hash(unit) // 2 % {manifest.result.log.rows // _MOST_ROWS + 1} = 0"
        self._columns: list[Column] = []
        if sources:
            self._sample = pl.DataFrame(
                connection.sql(
                    "SELECT known.*, log_cluster FROM known JOIN trace USING (row) "
                    f"WHERE policy = policies()[1] AND repeat = 0 AND {self._sampled} ORDER BY row"
                )
            )
            if self._sample.height:
                self._columns = [
                    Column.of(name, self._sample[f"c{at}"]) for at, name in enumerate(sources)
                ]

    def _sources(self) -> dict[str, str]:
        """SQL for each column by its name: the users', then the features, then the log's others.

        Those with a role, and those that hold a policy's choices, describe nobody.
        """
        log, results = self._manifest.log, self._manifest.result.results
        taken = {*log.roles.values(), *self._manifest.measure.metrics}
        taken |= {str(each.parameters.get(key)) for each in results for key in ("name", "prefix")}
        of_log = sorted(
            log.columns.keys() - taken, key=lambda n: (n not in (log.features or ()), n)
        )
        of_users = {n: sql for n, sql in user_columns(self._connection).items() if n != "cluster"}
        places = {name: ("users", in_sql) for name, in_sql in of_users.items()}
        places |= {name: ("log", log.columns[name]) for name in of_log if name not in places}
        self._vouched = {*of_users, *(log.features or ())}
        found = {}
        for name, (table, in_sql) in places.items():
            sql = f"{table}.{quoted(in_sql)}"
            kind = self._connection.sql(f"SELECT {sql} FROM {table}").types[0].id
            if kind.removeprefix("u") in _NUMBERS:
                found[name] = f"if(isfinite({sql}::DOUBLE), {sql}::DOUBLE, NULL)"
            elif kind in ("varchar", "boolean", "enum"):
                found[name] = f"{sql}::VARCHAR"
        return dict(list(found.items())[:_MOST_COLUMNS])

    def hurt(
        self, explained: Mapping[str, Sequence[str]], false_alarms: float
    ) -> dict[str, list[HurtGroup]]:
        """Each half's rules are tested in their order, up to the first that fails. So only the
        first of them can be a false alarm where nobody is hurt.

        Args:
            explained: the policies to search, each with the clusters to leave out of its search.
        """
        if not self._columns:
            return {}
        rules = {name: self._grow(name, clusters) for name, clusters in explained.items()}
        labels, parts, numbers = {}, [], count()
        for name, halves in rules.items():
            for half, found in enumerate(halves):
                for place, rule in enumerate(found):
                    labels[name, half, place] = label = next(numbers)
                    parts.append(
                        f"CASE WHEN policy = {literal(name)} AND half <> {half} AND {rule.sql} "
                        f"THEN {label} END"
                    )
        if not parts:
            return {}
        means = (
            f"WITH listed AS (SELECT *, unnest([{', '.join(parts)}]) AS label "
            f"FROM measured({self._versus}) JOIN known USING (row)), "
            "ruled AS (FROM listed WHERE label IS NOT NULL) FROM group_means('ruled')"
        )
        tests = {
            r["label"]: r for r in tested(self._connection, means, false_alarms, 2 * len(rules))
        }
        hurt = {}
        for name, halves in rules.items():
            passed = []
            for half, found in enumerate(halves):
                for place, rule in enumerate(found):
                    if not (test := tests.get(labels[name, half, place])) or not test["hurt"]:
                        break
                    passed.append((rule, test))
            covered, hurt[name] = np.zeros(self._sample.height, np.bool_), list[HurtGroup]()
            for rule, test in sorted(passed, key=lambda each: -each[1]["z"]):
                if covered[rule.rows].mean() < _SAME_GROUP:
                    share = float(rule.rows.mean())
                    hurt[name].append(
                        HurtGroup(rule.text, self._described(rule), share, test["loss"])
                    )
                    covered |= rule.rows
        return hurt

    def _grow(self, policy: str, clusters: Sequence[str]) -> list[list[Rule]]:
        losses = self._connection.sql(
            "SELECT avg(events * regret) AS loss, avg(events * reach) AS reach "
            f"FROM measured({self._versus}) WHERE policy = {literal(policy)} AND {self._sampled} "
            "GROUP BY row ORDER BY row"
        ).pl()
        loss: Floats = losses["loss"].fill_null(0).to_numpy()
        jump = self._manifest.measure.span * float(losses["reach"].fill_null(0).to_numpy().mean())
        half = self._sample["half"].to_numpy()
        rest = ~self._sample["log_cluster"].is_in(list(clusters)).fill_null(False).to_numpy()
        return [
            list(find_rules(self._columns, loss, jump, rest & (half == each), _RULES_A_HALF))
            for each in (0, 1)
        ]

    def _described(self, rule: Rule) -> str:
        others = " and ".join(dict.fromkeys(c for c in rule.columns if c not in self._vouched))
        proviso = f", if {others} can be known before the choice" if others else ""
        return f"those with {rule.text}{proviso}"
