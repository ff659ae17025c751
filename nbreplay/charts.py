"""Vega-Lite charts: the parts that all share, and one that stands alone in a file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import vl_convert

from nbreplay.errors import require
from nbreplay.storage.atomic import whole_or_absent
from nbreplay.storage.paths import PathLike

Spec = dict[str, Any]
_FORMS = (".svg", ".png", ".pdf")
_GREY = "#5b6470"
STYLE = {
    "font": "Helvetica, Arial, sans-serif",
    "view": {"stroke": None},
    "axis": {
        "labelFontSize": 12,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "tickCount": 5,
        "labelColor": _GREY,
        "titleColor": _GREY,
        "gridColor": "#e9ecf0",
        "domainColor": "#c9ced6",
        "tickColor": "#c9ced6",
        "titlePadding": 8,
    },
    "axisX": {"grid": False},
    "axisY": {"domain": False, "ticks": False, "labelPadding": 6},
}


def axis(field: str, title: str, scale: Spec, **labels: Any) -> Spec:
    return {"field": field, "type": "quantitative", "title": title, "scale": scale, "axis": labels}


def interval(mark: str, opacity: float, x: Spec, y: Spec, ends: Sequence[str], **more: Any) -> Spec:
    """A layer that spans from one column to another."""
    encoding = {"x": x, "y": y | {"field": ends[0]}, "y2": {"field": ends[1]}, **more}
    return {"mark": {"type": mark, "opacity": opacity}, "encoding": encoding}


def check_picture(file: PathLike) -> None:
    require(
        Path(file).suffix.lower() in _FORMS,
        f"{file}: name a picture that ends in .svg, .png or .pdf.",
    )


def panel(
    frame: pl.DataFrame, x: str, y: str, title: str = "", scale: str = "linear", points: bool = True
) -> dict[str, Any]:
    """`frame` has `series`, `x` and `y`, and perhaps `low`, `high` and a `label` for each point.

    Args:
        x, y: the axes' titles.
        scale: of x, as Vega-Lite names it. Text is always laid out in the order of the rows.
    """
    across: dict[str, Any] = {"field": "x", "title": x, "type": "ordinal", "sort": None}
    if frame["x"].dtype.is_numeric():
        across |= {"type": "quantitative", "scale": {"type": scale, "zero": False, "padding": 8}}
    if scale in ("log", "symlog"):
        across = _by_powers(across, frame["x"])
    up = axis("y", y, {"zero": False})
    colour = {
        "field": "series",
        "type": "nominal",
        "title": None,
        "sort": None,
        "scale": {"scheme": "tableau10" if frame["series"].n_unique() <= 10 else "category20"},
        "legend": {"labelLimit": 320} if frame["series"].n_unique() > 1 else None,
    }
    line = {"x": across, "color": colour, "y": up}
    layers = [{"mark": {"type": "line", "point": points}, "encoding": line}]
    if "low" in frame:
        layers.append(interval("rule", 0.6, across, up, ("low", "high"), color=colour))
    if "label" in frame:
        text = {"x": across, "y": up, "text": {"field": "label"}}
        mark = {"type": "text", "align": "left", "dx": 6, "dy": -8, "color": _GREY}
        layers.append({"mark": mark, "encoding": text})
    values = {"values": frame.to_dicts()}
    return {"title": title, "width": 380, "height": 240, "data": values, "layer": layers}


def _by_powers(across: dict[str, Any], x: pl.Series) -> dict[str, Any]:
    """Ticks at powers of ten. Where there is a 0, it lies about one power before the first."""
    powers, largest = np.log10(x.filter(x > 0).to_numpy()), x.to_numpy().max()
    ticks = [10.0**power for power in range(int(np.floor(powers.min())), int(powers.max()) + 1)]
    scale = {"type": across["scale"]["type"], "nice": False, "domain": [x.min(), 1.5 * largest]}
    if scale["type"] == "symlog":
        scale["constant"], ticks = ticks[0] / 10, [0, *ticks]
    labels = "format(datum.value, datum.value < 10000 ? '~g' : '~s')"
    return across | {"scale": scale, "axis": {"values": ticks, "labelExpr": labels}}


def write_chart(file: PathLike, *panels: dict[str, Any]) -> None:
    check_picture(file)
    chart = {"concat": panels, "columns": 2, "config": STYLE, "background": "white"}
    with whole_or_absent(file) as draft:
        if Path(file).suffix.lower() == ".png":
            draft.write_bytes(vl_convert.vegalite_to_png(chart, scale=2))
        elif Path(file).suffix.lower() == ".pdf":
            draft.write_bytes(vl_convert.vegalite_to_pdf(chart))
        else:
            draft.write_text(vl_convert.vegalite_to_svg(chart), "utf-8")
