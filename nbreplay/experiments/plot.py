"""An experiment's figure: each policy's regret, or the best that it has found, by round."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from nbreplay.charts import Spec, axis, interval
from nbreplay.experiments.records import Played
from nbreplay.tables import printable

_DASHES = [[1, 0], [8, 3], [2, 2], [8, 3, 2, 3]]
"""They tell the lines apart in a print without colour."""


def _points(played: Played) -> list[dict[str, Any]]:
    if played.best_found:
        return [asdict(each) | {"y": each.reward} for each in played.best_found.curve]
    start = {"round": 0, "y": 0, "low": 0, "high": 0}
    return [start, *(asdict(each) | {"y": each.regret} for each in played.curve)]


def curves_of(results: Sequence[Played], world: str, seeds: int) -> Spec:
    """The legend lists the policies in the order in which their lines end."""
    ordered = sorted(results, key=lambda each: -_points(each)[-1]["y"])
    names = [printable(each.policy) for each in results]
    rows = [p | {"policy": printable(each.policy)} for each in results for p in _points(each)]
    legend = {
        "values": [printable(each.policy) for each in ordered],
        "labelLimit": 360,
        "labelFontSize": 12,
        "symbolLimit": 0,
        "symbolType": "stroke",
        "symbolSize": 700,
        "symbolStrokeWidth": 2,
    }
    by_policy = {"field": "policy", "type": "nominal", "title": None}
    scheme = "tableau10" if len(names) <= 10 else "category20"
    colours = by_policy | {"scale": {"domain": names, "scheme": scheme}}
    dashes = by_policy | {"scale": {"domain": names, "range": _DASHES}, "legend": legend}
    across, up = axis("round", "rounds", {"nice": False}), axis("y", "cumulative regret", {})
    if results[0].best_found:
        across["title"], up = "evaluations", axis("y", "best reward found", {"zero": False})
    line = {"x": across, "y": up, "stroke": colours | {"legend": legend}, "strokeDash": dashes}
    layers = [{"mark": {"type": "line", "strokeWidth": 2}, "encoding": line}]
    title = {"text": printable(world)}
    if seeds > 1:
        fill = colours | {"legend": None}
        layers.insert(0, interval("area", 0.15, across, up, ("low", "high"), fill=fill))
        title["subtitle"] = f"means of {seeds} seeds, with 95% intervals"
    return {
        "title": title,
        "width": 420,
        "height": 280,
        "data": {"values": rows},
        "layer": layers,
        "resolve": {"legend": {"fill": "independent"}},
    }
