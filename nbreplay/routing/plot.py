"""A frontier as a chart."""

from collections.abc import Sequence
from typing import Any

from nbreplay.charts import Spec, axis, interval
from nbreplay.reports.page.looks import LOGGER, looks_of, short_labels
from nbreplay.routing.baselines import place, worth_mixing
from nbreplay.routing.point import ALWAYS, MIXTURE, SINGLE, Point

_MIXTURES = "random mixtures"


def _row(point: Point, series: str, label: str = "") -> dict[str, Any]:
    cost, quality = place(point)
    ends = {"low": point.quality.low, "high": point.quality.high}
    return {"series": series, "cost": cost, "quality": quality, "label": label, **ends}


def chart_of(points: Sequence[Point], chosen: Point) -> Spec:
    """A line for each router, a dashed one through the single actions, and a ring on the choice."""
    known = [each for each in points if each.quality.value is not None]
    routers = [each for each in known if each.kind not in (SINGLE, MIXTURE)]
    looks, hull = looks_of(list(dict.fromkeys(e.policy for e in routers))), worth_mixing(known)
    labels = short_labels([each.policy.removeprefix(ALWAYS) for each in hull])
    mixed = [_row(each, _MIXTURES, label) for each, label in zip(hull, labels, strict=True)]
    lines = [_row(each, looks[each.policy].label) for each in routers]
    dots = [*lines, *(_row(each, _MIXTURES) for each in known if each.kind == SINGLE)]
    ring = [_row(each, _MIXTURES) for each in known if each.label == chosen.label]
    colours = {each.label: each.colour for each in looks.values()} | {_MIXTURES: LOGGER.colour}
    across = axis("cost", "cost per row", {"zero": False, "padding": 24}, format=",.3~r")
    up = axis("quality", "quality, with its 95% interval", {"zero": False, "padding": 12})
    scale = {"domain": list(colours), "range": list(colours.values())}
    legend = {"orient": "bottom", "columns": 2, "labelFontSize": 12, "labelLimit": 240}
    colour = {"field": "series", "type": "nominal", "title": None, "scale": scale, "legend": legend}
    at = {"x": across, "y": up, "color": colour}

    def layer(rows: list[dict[str, Any]], mark: Spec, **more: Any) -> Spec:
        return {"data": {"values": rows}, "mark": mark, "encoding": at | more}

    bars = interval("rule", 0.35, across, up, ("low", "high"), color=colour)
    layers = [
        layer(mixed, {"type": "line", "strokeDash": LOGGER.dash}),
        layer(lines, {"type": "line"}),
        bars | {"data": {"values": dots}},
        layer(dots, {"type": "circle", "opacity": 1, "size": 40}),
        layer(ring, {"type": "point", "size": 260, "strokeWidth": 2}, color={"value": "#d55e00"}),
        layer(mixed, {"type": "text", "dy": 16, "fontSize": 12}, text={"field": "label"}),
    ]
    return {"width": 440, "height": 300, "layer": layers}
