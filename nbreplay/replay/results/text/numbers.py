"""Values, intervals and lifts as text."""

import math
from collections.abc import Callable, Iterable

from nbreplay.estimators.intervals import Estimate
from nbreplay.replay.results.records import ActionValue, Comparison, CurvePoint, Horizon

NONE = "-"
Interval = Estimate | Comparison | CurvePoint | Horizon | ActionValue


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def interval_text(number: Callable[[float | None], str], of: Interval) -> str:
    return NONE if of.low is None else f"{number(of.low)} to {number(of.high)}"


def lift_text(found: Estimate, logger: Estimate) -> str:
    if found.value is None or not logger.value:
        return NONE
    low, high = found.low, found.high
    clear = low is not None and high is not None and (low > logger.high or high < logger.low)  # type: ignore[operator]
    is_logger = found == logger
    return f"{(found.value - logger.value) / abs(logger.value):+.1%}" + (
        "" if clear or is_logger else " (unclear)"
    )


def widths(intervals: Iterable[Interval]) -> list[float]:
    return [e.high - e.low for e in intervals if e.low is not None and e.high is not None]


def number_format(widths: Iterable[float]) -> Callable[[float | None], str]:
    """One number of decimals for all: enough for two digits of the narrowest interval."""
    narrowest = min((width for width in widths if width > 0), default=0.01)
    decimals = max(1 - math.floor(math.log10(narrowest / 2)), 0)
    form = f",.{decimals}f" if decimals <= 10 and narrowest < 1e12 else ".4g"
    return lambda value: NONE if value is None else format(value, form)
