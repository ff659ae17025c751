"""What completed replay found, as tables and sentences."""

from operator import itemgetter

from nbreplay.estimators.intervals import Estimate
from nbreplay.replay.results.records import Completed, Horizon
from nbreplay.replay.results.text.numbers import interval_text, lift_text, number_format, widths
from nbreplay.tables import Section, Table

_CURVES_A_TABLE = 3


def about_losses(losses: dict[str, float]) -> str:
    if len(losses) < 2:
        return ""
    listed = ", ".join(
        f"{name} {loss:.4g}" for name, loss in sorted(losses.items(), key=itemgetter(1))
    )
    return f" The mean squared errors on held-out rows were: {listed}."


def all_rounds_table(added: dict[str, Completed], logger: Estimate) -> list[Section]:
    found = {name: Estimate(each.value, each.low, each.high) for name, each in added.items()}
    number, first = number_format(widths([logger, *found.values()])), next(iter(added.values()))
    rows = [
        (name, number(each.value), interval_text(number, each), lift_text(each, logger))
        for name, each in found.items()
    ]
    return [
        f"On all {first.rounds:,} rounds, by completed replay in a fitted world ({first.world})."
        + about_losses(first.losses),
        Table(("learner", "value", "95% interval", "lift"), rows, right=(1, 2, 3)),
    ]


def curve_tables(completed: dict[str, Completed]) -> list[Section]:
    """A table for each few learners, with a row for each period."""
    drawn = [(name, each.curve) for name, each in completed.items() if len(each.curve) > 1]
    tables: list[Section] = []
    for start in range(0, len(drawn), _CURVES_A_TABLE):
        names, curves = zip(*drawn[start : start + _CURVES_A_TABLE], strict=True)
        number = number_format(widths(curve[-1] for curve in curves) or widths(curves[0]))
        rows = [
            (
                f"{points[0].rounds:,}",
                number(points[0].logged),
                *(
                    f"{number(each.value)} "
                    f"({'simulated' if each.simulated else interval_text(number, each)})"
                    for each in points
                ),
            )
            for points in zip(*curves, strict=True)
        ]
        tables.append(Table(("rounds up to", "logger", *names), rows, range(2 + len(names))))
    return tables


def about_learning(completed: dict[str, Completed]) -> list[str]:
    """For each learner, when it passes the logger, and its value over the horizon."""
    return [
        f"{name} {_milestones(each)}.{_horizon(each.horizon)}"
        for name, each in completed.items()
        if each.value is not None
    ]


def _milestones(found: Completed) -> str:
    if found.overtakes is None:
        return "is not shown to overtake the logging policy"
    if not found.overtakes and found.pays_back is not None and found.curve:
        return f"overtakes the logging policy within its first {found.curve[0].rounds:,} rounds"
    overtakes = f"overtakes the logging policy at about round {found.overtakes:,}"
    if found.pays_back is None:
        return f"{overtakes}, and is not shown to pay back its exploration within the log"
    return f"{overtakes}, and has paid back its exploration by about round {found.pays_back:,}"


def _horizon(found: Horizon | None) -> str:
    if found is None:
        return ""
    number = number_format(widths([found]) or [abs(found.value or 1) / 100])
    how = interval_text(number, found)
    if found.simulated:
        how = "a simulation, since past the log's end only the world pays"
    return f" Over {found.rounds:,} rounds it earns {number(found.value)} ({how})."
