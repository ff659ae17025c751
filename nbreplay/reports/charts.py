"""A chart that stands alone in a file: lines with intervals, and a legend."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import vl_convert

from nbreplay.errors import require
from nbreplay.reports.page.plots import STYLE
from nbreplay.storage.atomic import whole_or_absent
from nbreplay.storage.paths import PathLike

_FORMS = (".svg", ".png")


def check_picture(file: PathLike) -> None:
    require(
        Path(file).suffix.lower() in _FORMS, f"{file}: name a picture that ends in .svg or .png."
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
    up = {"field": "y", "title": y, "type": "quantitative", "scale": {"zero": False}}
    colour = {
        **{"field": "series", "type": "nominal", "title": None, "sort": None},
        "scale": {"scheme": "tableau10" if frame["series"].n_unique() <= 10 else "category20"},
        "legend": {"labelLimit": 320} if frame["series"].n_unique() > 1 else None,
    }
    shared = {"x": across, "color": colour}
    layers: list[Any] = [
        {"mark": {"type": "line", "point": points}, "encoding": shared | {"y": up}}
    ]
    if "low" in frame:
        ends = {"y": up | {"field": "low"}, "y2": {"field": "high"}}
        layers.append({"mark": {"type": "rule", "opacity": 0.6}, "encoding": shared | ends})
    if "label" in frame:
        text = {"x": across, "y": up, "text": {"field": "label"}}
        mark = {"type": "text", "align": "left", "dx": 6, "dy": -8, "color": "#5b6470"}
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
        else:
            draft.write_text(vl_convert.vegalite_to_svg(chart), "utf-8")
