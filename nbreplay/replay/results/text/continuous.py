"""What a result on continuous actions adds: the bandwidths, and the value of each constant."""

from collections.abc import Iterator, Sequence

from nbreplay.replay.results.records import ActionValue, PolicyResult
from nbreplay.replay.results.text.numbers import interval_text, number_format, widths
from nbreplay.tables import Section, Table


def about_bandwidths(results: Sequence[PolicyResult]) -> Iterator[Section]:
    if found := [f"{p.bandwidth:.3g} for {p.policy}" for p in results if p.bandwidth]:
        yield (
            f"The bandwidth is {', '.join(found)}. Intervals and comparisons take half of it, "
            "which has less bias."
        )


def action_curve_table(curve: Sequence[ActionValue]) -> Iterator[Section]:
    """Every other point. The JSON and the page have them all."""
    if not curve:
        return
    number = number_format(widths(curve))
    rows = [(f"{e.action:.6g}", number(e.value), interval_text(number, e)) for e in curve[::2]]
    yield Table(("always this action", "value", "95% interval"), rows, right=(0, 1, 2))
