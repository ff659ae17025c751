"""Policies' results as a data frame, and as a chart of their intervals."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from nbreplay.charts import Chart, intervals_panel
from nbreplay.replay.results.records import Comparison, Completed, LogSummary, PolicyResult

_ENDS = ("value", "low", "high")


def interval_columns(name: str, estimates: Sequence[Any]) -> list[pl.Series]:
    """The columns NAME, NAME_low and NAME_high. An estimate may be None."""
    names = _ENDS if name == "value" else (name, f"{name}_low", f"{name}_high")
    return [
        pl.Series(column, [getattr(each, end, None) for each in estimates], pl.Float64)
        for column, end in zip(names, _ENDS, strict=True)
    ]


def policy_frame(
    results: Sequence[PolicyResult], comparisons: Sequence[Comparison]
) -> pl.DataFrame:
    """A row for each policy. Completed replay and each metric add columns where they are there."""
    compared = {each.policy: each for each in comparisons}
    paired = [compared.get(each.policy) for each in results]

    def column(name: str, dtype: Any, of: Sequence[Any] = results, field: str = "") -> pl.Series:
        return pl.Series(name, [getattr(each, field or name, None) for each in of], dtype)

    columns = [
        column("policy", pl.String),
        *interval_columns("value", [each.headline for each in results]),
        column("estimator", pl.String),
        column("lift", pl.Float64),
        column("accepted", pl.Int64),
        column("effective_sample_size", pl.Float64),
        column("unsupported", pl.Float64),
        column("against", pl.String, paired),
        column("difference", pl.Float64, paired),
        column("difference_low", pl.Float64, paired, "low"),
        column("difference_high", pl.Float64, paired, "high"),
        column("verdict", pl.String, paired),
        column("warnings", pl.List(pl.String)),
    ]
    if any(each.completed for each in results):
        columns += interval_columns("completed", [each.completed for each in results])
    for metric in results[0].metrics if results else ():
        values = [each.metrics[metric].headline for each in results]
        columns += interval_columns(f"metric:{metric}", values)
    return pl.DataFrame(columns)


def values_chart(
    log: LogSummary, results: Sequence[PolicyResult], added: dict[str, Completed]
) -> Chart:
    """`added` has the learners' values over all rounds, which get lines of their own."""
    lines: list[tuple[str, Any]] = []
    for each in results:
        if each.policy in added:
            lines.append((f"{each.policy}, on all rounds", added[each.policy]))
            lines.append((f"{each.policy}, on {each.accepted:,} rounds", each.headline))
        else:
            lines.append((each.policy, each.headline))
    labels, estimates = zip(*lines, strict=True)
    frame = pl.DataFrame([pl.Series("label", labels), *interval_columns("value", estimates)])
    level = log.logger_name, log.mean_reward
    return Chart([intervals_panel(frame, "mean reward, with its 95% interval", level)])
