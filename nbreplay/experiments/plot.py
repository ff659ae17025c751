"""An experiment's figure: each policy's regret over the rounds, with its band."""

from dataclasses import asdict

from nbreplay.experiments.result import Experiment
from nbreplay.reports.charts import Spec, axis, interval
from nbreplay.tables import printable

_DASHES = [[1, 0], [8, 3], [2, 2], [8, 3, 2, 3]]
"""They tell the lines apart in a print without colour."""


def regret_curves(found: Experiment) -> Spec:
    """The legend lists the policies in the order in which their lines end."""
    ordered = sorted(found.results, key=lambda each: -each.curve[-1].regret)
    names, rows = [printable(each.policy) for each in found.results], []
    for each in found.results:
        start = {"round": 0, "regret": 0, "low": 0, "high": 0}
        points = [start, *map(asdict, each.curve)]
        rows += [point | {"policy": printable(each.policy)} for point in points]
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
    across, up = axis("round", "rounds", {"nice": False}), axis("regret", "cumulative regret", {})
    line = {"x": across, "y": up, "stroke": colours | {"legend": legend}, "strokeDash": dashes}
    layers = [{"mark": {"type": "line", "strokeWidth": 2}, "encoding": line}]
    title = {"text": printable(found.world)}
    if len(found.seeds) > 1:
        fill = colours | {"legend": None}
        layers.insert(0, interval("area", 0.15, across, up, ("low", "high"), fill=fill))
        title["subtitle"] = f"means of {len(found.seeds)} seeds, with 95% intervals"
    return {
        "title": title,
        "width": 420,
        "height": 280,
        "data": {"values": rows},
        "layer": layers,
        "resolve": {"legend": {"fill": "independent"}},
    }
