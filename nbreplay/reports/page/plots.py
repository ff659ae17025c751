"""The page's curves, as SVG. They are Vega-Lite charts that are drawn once, here."""

from collections.abc import Mapping

import polars as pl
import vl_convert
from markupsafe import Markup

from nbreplay.reports.charts import STYLE, Spec, axis, interval

LOGGER = "#8a919c"
_PALETTE = ("#2563c9", "#d9730d", "#14876b", "#9b45b8", "#c23b5a", "#6b7a15", "#0d8aa8", "#7a5236")


def colours(policies: list[str]) -> dict[str, str]:
    return {name: _PALETTE[place % len(_PALETTE)] for place, name in enumerate(policies)}


def curves(
    frame: pl.DataFrame,
    palette: Mapping[str, str],
    x: tuple[str, str],
    y: tuple[str, str],
    *,
    band: tuple[str, str] | None = None,
    level: float | None = None,
    shares: str = "",
) -> Markup | None:
    """A line per policy. `x` and `y` are a column and its title, and `shares` names the axes
    that are percentages. The logger is a dashed line: at `level`, or the rows without a policy."""
    rows = frame.filter(pl.col(y[0]).is_finite())
    if rows.is_empty():
        return None
    across = axis(*x, {"nice": False}, format="%" if "x" in shares else ",.0f")
    up = axis(*y, {"zero": level is None}, format="%" if "y" in shares else ",.6~r")
    dashed = {
        "condition": {"test": f"datum.colour == '{LOGGER}'", "value": [4, 3]},
        "value": [1, 0],
    }
    line = {"type": "line", "strokeWidth": 2, "strokeJoin": "round"}
    layers: list[Spec] = [{"mark": line, "encoding": {"x": across, "y": up, "strokeDash": dashed}}]
    if band:
        layers.insert(0, interval("area", 0.13, across, up, band))
    if level is not None:
        layers.append(
            {
                "data": {"values": [{"colour": LOGGER, "series": 0, y[0]: level}]},
                "mark": {"type": "rule", "strokeDash": [4, 3], "strokeWidth": 1.5},
                "encoding": {"y": up},
            }
        )
    return _draw(rows.select("policy", x[0], y[0], *(band or ())), palette, layers)


def histogram(frame: pl.DataFrame, palette: Mapping[str, str], title: str) -> Markup | None:
    if frame.is_empty():
        return None
    # The policies' bars stand side by side, on a scale that keeps a small tail in sight.
    place = pl.col("policy").replace_strict(list(palette), range(len(palette)))
    start, step = pl.col("start"), (pl.col("stop") - pl.col("start")) / (len(palette) + 0.5)
    frame = frame.with_columns(start=start + place * step, stop=start + (place + 1) * step)
    ticks = [0, *(10**power for power in range(1, 10))]
    encoding = {
        "x": axis("start", title, {"zero": False}, format=",.6~r"),
        "x2": {"field": "stop"},
        "y": axis("users", "users", {"type": "symlog"}, format=",.0f", values=ticks),
        "y2": {"datum": 0},
    }
    return _draw(frame, palette, [{"mark": "rect", "encoding": encoding}])


def _draw(frame: pl.DataFrame, palette: Mapping[str, str], layers: list[Spec]) -> Markup:
    """No text of the user's goes into the chart: a policy is only its place and its colour."""
    policy, places = pl.col("policy"), {name: place for place, name in enumerate(palette)}
    values = frame.select(
        pl.exclude("policy").cast(pl.Float64),
        colour=policy.replace_strict(dict(palette), default=LOGGER),
        series=policy.replace_strict(places, default=-1),
    )
    chart = {
        "data": {"values": values.to_dicts()},
        "encoding": {
            "color": {"field": "colour", "type": "nominal", "scale": None},
            "detail": {"field": "series", "type": "nominal"},
        },
        "layer": layers,
        "width": 400,
        "height": 260,
        "autosize": {"type": "fit", "contains": "padding"},
        "background": None,
        "config": STYLE | {"aria": False},
    }
    return Markup(vl_convert.vegalite_to_svg(chart, allowed_base_urls=[]))
