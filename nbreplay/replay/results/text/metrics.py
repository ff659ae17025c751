"""A result's metrics as tables."""

from collections.abc import Iterator, Sequence

from nbreplay.estimators.intervals import Estimate
from nbreplay.replay.results.records import LogSummary, PolicyResult
from nbreplay.replay.results.standings import LOGGED
from nbreplay.replay.results.text.numbers import NONE, interval_text, number_format, widths
from nbreplay.tables import Table


def metric_tables(log: LogSummary, results: Sequence[PolicyResult]) -> Iterator[Table]:
    """One for each metric. Its columns for comparisons and for a guardrail come when needed."""
    for name, logged in log.metrics.items():
        own = {each.policy: each.metrics[name] for each in results if each.policy != LOGGED}
        logger = Estimate(logged.value, logged.low, logged.high)
        values = {policy: each.headline for policy, each in own.items()} | {LOGGED: logger}
        number = number_format(widths(values.values()))
        header = ["policy", name, "95% interval"]
        cells = [
            {policy: number(each.value) for policy, each in values.items()},
            {policy: interval_text(number, each) for policy, each in values.items()},
        ]
        paired = [each for result in results for each in result.metrics[name].comparisons]
        for against in dict.fromkeys(each.against for each in paired):
            header.append(f"against {against}")
            cells.append(
                {
                    c.policy: f"{interval_text(number, c)}, {c.verdict}"
                    for c in paired
                    if c.against == against
                }
            )
        if logged.margin is not None:
            header.append(
                f"guardrail of {'+' if logged.lower_is_better else '-'}{100 * logged.margin:g}%"
            )
            cells.append({policy: each.guardrail or NONE for policy, each in own.items()})
        rows = [(policy, *(column.get(policy, NONE) for column in cells)) for policy in values]
        yield Table(header, rows, right=(1, 2))
