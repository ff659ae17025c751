"""All of the page's charts, as SVG. They are Vega-Lite charts that are drawn once, here."""

from collections.abc import Mapping

import polars as pl
import vl_convert
from markupsafe import Markup

from nbreplay.charts import STYLE, Spec, axis, interval
from nbreplay.replay.results.standings import Gain
from nbreplay.reports.page.looks import LOGGER, Look, looks_of

_WIDTH = 340
"""About that of a phone, so that no label there is much smaller than it was drawn."""


def gains(found: Mapping[str, Gain], looks: Mapping[str, Look], title: str) -> Markup | None:
    """A bar for each policy's interval, under its label, and a line at 0."""
    if not found:
        return None
    frame = pl.DataFrame(
        [
            {"policy": name, "place": at, **vars(gain)}
            for at, (name, gain) in enumerate(found.items())
        ]
    )
    across = axis("value", title, {"zero": True, "padding": 10}, format=",.3~r", tickCount=4)
    down = {"field": "place", "type": "ordinal", "axis": None}
    span = {"x": across | {"field": "low"}, "x2": {"field": "high"}, "y": down}
    names = [{"place": at, "label": looks[name].label} for at, name in enumerate(found)]
    layers: list[Spec] = [
        {"mark": {"type": "rule", "opacity": 0.45, "yOffset": 8}, "encoding": {"y": down}},
        {
            "data": {"values": [{"colour": LOGGER.colour, "value": 0}]},
            "mark": {"type": "rule", "strokeDash": LOGGER.dash, "strokeWidth": 1.5},
            "encoding": {"x": across},
        },
        {
            "mark": {"type": "rule", "strokeWidth": 7, "opacity": 0.5, "yOffset": 8},
            "encoding": span,
        },
        {
            "mark": {"type": "circle", "size": 110, "opacity": 1, "yOffset": 8},
            "encoding": {"x": across, "y": down},
        },
        {
            "data": {"values": names},
            "mark": {"type": "text", "align": "left", "x": 0, "dy": -4, "fontSize": 12},
            "encoding": {"y": down, "text": {"field": "label"}},
        },
    ]
    return _draw(frame, looks, layers, height=50 + 36 * len(found))


def action_curve(frame: pl.DataFrame, level: float) -> Markup | None:
    """The value against a constant action, with its band. The logger is a dashed line."""
    (name,) = looks = looks_of(["constant"])
    axes = ("action", "action"), ("value", "reward per row")
    frame = frame.with_columns(policy=pl.lit(name))
    return curves(frame, looks, *axes, band=("low", "high"), level=level, x_format=",.6~r")


def curves(
    frame: pl.DataFrame,
    looks: Mapping[str, Look],
    x: tuple[str, str],
    y: tuple[str, str],
    *,
    band: tuple[str, str] | None = None,
    level: float | None = None,
    shares: str = "",
    x_format: str = ",.0f",
    from_zero: bool = True,
) -> Markup | None:
    """A line per policy. `x` and `y` are a column and its title, and `shares` names the axes
    that are percentages. The logger is a dashed line: at `level`, or the rows without a policy."""
    rows = frame.filter(pl.col(y[0]).is_finite())
    if rows["policy"].is_null().all():
        return None
    across = axis(*x, {"nice": False}, format="%" if "x" in shares else x_format)
    up = axis(*y, {"zero": from_zero and level is None}, format="%" if "y" in shares else ",.6~r")
    dashes = [each.dash for each in (LOGGER, *looks.values())]
    scale = {"domain": list(range(-1, len(looks))), "range": dashes}
    dashed = {"field": "series", "type": "nominal", "scale": scale, "legend": None}
    line = {"type": "line", "strokeWidth": 2, "strokeJoin": "round"}
    layers: list[Spec] = [{"mark": line, "encoding": {"x": across, "y": up, "strokeDash": dashed}}]
    if band:
        layers.insert(0, interval("area", min(0.13, 0.4 / len(looks)), across, up, band))
    if level is not None:
        layers.append(
            {
                "data": {"values": [{"colour": LOGGER.colour, "series": 0, y[0]: level}]},
                "mark": {"type": "rule", "strokeDash": LOGGER.dash, "strokeWidth": 1.5},
                "encoding": {"y": up},
            }
        )
    return _draw(rows.select("policy", x[0], y[0], *(band or ())), looks, layers)


def histogram(frame: pl.DataFrame, looks: Mapping[str, Look], title: str) -> Markup | None:
    if frame.is_empty():
        return None
    # The policies' bars stand side by side, on a scale that keeps a small tail in sight.
    place = pl.col("policy").replace_strict(list(looks), range(len(looks)))
    start, step = pl.col("start"), (pl.col("stop") - pl.col("start")) / (len(looks) + 0.5)
    frame = frame.with_columns(start=start + place * step, stop=start + (place + 1) * step)
    ticks = [0, *(10**power for power in range(1, 10))]
    encoding = {
        "x": axis("start", title, {"zero": False}, format=",.6~r"),
        "x2": {"field": "stop"},
        "y": axis("users", "users", {"type": "symlog"}, format=",.0f", values=ticks),
        "y2": {"datum": 0},
    }
    return _draw(frame, looks, [{"mark": "rect", "encoding": encoding}])


def _draw(
    frame: pl.DataFrame, looks: Mapping[str, Look], layers: list[Spec], height: int = 230
) -> Markup:
    """The style sheet colours the text and the axes, so that they follow the reader's theme."""
    colours = {name: each.colour for name, each in looks.items()}
    policy, places = pl.col("policy"), {name: place for place, name in enumerate(looks)}
    values = frame.select(
        pl.exclude("policy").cast(pl.Float64),
        colour=policy.replace_strict(colours, default=LOGGER.colour),
        series=policy.replace_strict(places, default=-1),
    )
    chart = {
        "data": {"values": values.to_dicts()},
        "encoding": {
            "color": {"field": "colour", "type": "nominal", "scale": None},
            "detail": {"field": "series", "type": "nominal"},
        },
        "layer": layers,
        "width": _WIDTH,
        "height": height,
        "autosize": {"type": "fit", "contains": "padding"},
        "background": None,
        "config": STYLE | {"aria": False},
    }
    return Markup(vl_convert.vegalite_to_svg(chart, allowed_base_urls=[]))
