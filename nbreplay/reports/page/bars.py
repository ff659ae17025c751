"""Intervals as bars that share one scale, placed in percent of a table cell."""

from collections.abc import Iterable


class Scale:
    """An axis that holds all the values, and `mark`, which gets a line."""

    def __init__(self, values: Iterable[float | None], mark: float) -> None:
        known = [mark, *(value for value in values if value is not None)]
        margin = (max(known) - min(known)) * 0.04 or 1.0
        self._low, self._width = min(known) - margin, max(known) - min(known) + 2 * margin
        self.mark = self(mark)

    def __call__(self, value: float) -> float:
        return round(min(max(100 * (value - self._low) / self._width, 0), 100), 2)
