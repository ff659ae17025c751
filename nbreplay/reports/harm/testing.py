"""The test of whether groups lose, which allows for how many are tested."""

from statistics import NormalDist
from typing import Any

import polars as pl

from nbreplay.estimators.design.power import POWER_Z
from nbreplay.reports.database import Connection

Test = dict[str, Any]


def tested(
    connection: Connection, means: str, false_alarms: float, tests: int | None = None
) -> list[Test]:
    """A row for each group that the log can speak for.

    Args:
        means: a query with the columns of `group_means`.
        false_alarms: the chance of any, if no group loses. It is shared out equally.
        tests: among how many; by default, among these groups.
    """
    connection.execute(
        f"CREATE OR REPLACE TEMP TABLE testable AS FROM ({means}) "
        "WHERE if_supported(regret, unsupported) IS NOT NULL AND NOT weights_off"
    )
    bar = NormalDist().inv_cdf(1 - false_alarms / (tests or len(connection.table("testable")) or 1))
    return pl.DataFrame(connection.sql(f"FROM loss_tests('testable', {bar}, {POWER_Z})")).to_dicts()
