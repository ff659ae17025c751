"""A sweep's picture: value against each parameter, or against a figure that it trades with."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from nbreplay.charts import panel
from nbreplay.sweeps.grid import Setting
from nbreplay.sweeps.point import Point

_MOST_LINES = 8
_VALUE = "mean reward, with its 95% interval"
_TITLES = {"gini": "Gini index of exposure", "bytes": "bytes sent"}


def panels(
    ranking: Sequence[Point], order: Sequence[str], versus: str | None
) -> list[dict[str, Any]]:
    """Where the other parameters make too many lines, the best ones are drawn.

    Args:
        order: the points' labels, as the grid lists them.
    """
    grids = {each.policy: each.grid for each in ranking}
    settings = {label: Setting.of(label, grids[label]) for label in order}
    keys, found = list(ranking[0].grid), []
    varied = [key for key in keys if len({each.grid[key] for each in ranking}) > 1] or keys[:1]
    by_label = {each.policy: each for each in ranking if each.value is not None}
    for key in varied[:1] if versus else varied:
        lines = list(dict.fromkeys(settings[label].without(key) for label in by_label))
        rows = [
            {
                "series": setting.without(key),
                "x": p.diagnostics.get(versus) if versus else p.grid[key],
            }
            | {"y": p.value, "low": p.low, "high": p.high}
            | ({"label": p.grid[key]} if versus else {})
            for label, setting in settings.items()
            if (p := by_label.get(label)) and setting.without(key) in lines[:_MOST_LINES]
        ]
        frame = pl.DataFrame(rows or {"series": [""], "x": [""], "y": [None]})
        numbers, scale = frame["x"].cast(pl.Float64, strict=False).to_numpy(), "linear"
        if (abs(numbers) < float("inf")).all():
            frame, positive = frame.with_columns(x=numbers), numbers[numbers > 0]
            if (
                len(positive)
                and positive.max() >= 30 * positive.min()
                and versus != "gini"
                and numbers.min() >= 0
            ):
                scale = "log" if len(positive) == len(numbers) else "symlog"
        title = _TITLES.get(versus, versus) if versus else key
        about = lines[:1] if len(lines) == 1 else []
        about += [f"labelled by {key}"] if versus else []
        found.append(panel(frame, title, _VALUE, ", ".join(about), scale))
    return found
