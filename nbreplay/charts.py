"""Vega-Lite charts: the parts that all share, and the `Chart` that stands alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nbreplay.errors import require
from nbreplay.storage.atomic import whole_or_absent
from nbreplay.storage.paths import PathLike
from nbreplay.tables import printable

Spec = dict[str, Any]
_FORMS = (".svg", ".png", ".pdf")
_GREY, _BLUE = "#5b6470", "#1a82c4"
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
    frame: pl.DataFrame,
    x: str,
    y: str,
    title: str = "",
    scale: str = "linear",
    level: float | None = None,
) -> dict[str, Any]:
    """`frame` has `series`, `x` and `y`, and perhaps `low`, `high` and a `label` for each point.

    Args:
        x, y: the axes' titles.
        scale: of x, as Vega-Lite names it. Text is always laid out in the order of the rows.
        level: a value of y to mark with a dashed rule.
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
    layers: list[Spec] = [{"mark": {"type": "line", "point": True}, "encoding": line}]
    if "low" in frame:
        layers.append(interval("rule", 0.6, across, up, ("low", "high"), color=colour))
    if "label" in frame:
        text = {"x": across, "y": up, "text": {"field": "label"}}
        mark = {"type": "text", "align": "left", "dx": 6, "dy": -8, "color": _GREY}
        layers.append({"mark": mark, "encoding": text})
    if level is not None:
        rule = {"type": "rule", "strokeDash": [4, 3], "color": _GREY}
        layers.append({"data": {"values": [{"y": level}]}, "mark": rule, "encoding": {"y": up}})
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


def intervals_panel(frame: pl.DataFrame, title: str, level: tuple[str, float]) -> Spec:
    """A line for each row of `frame`, which has a `label`, a `value`, and its `low` and `high`.

    Args:
        level: the name and the value of a dashed rule to compare them with.
    """
    across = axis("value", title, {"zero": False, "padding": 12})
    base, down = _by_label(frame, "no value")
    at = {"x": across, "y": down}
    span = at | {"x": across | {"field": "low"}, "x2": {"field": "high"}}
    layers: list[Spec] = [
        {"mark": {"type": "rule", "strokeWidth": 2, "color": _BLUE}, "encoding": span},
        {"mark": {"type": "circle", "size": 70, "opacity": 1, "color": _BLUE}, "encoding": at},
    ]
    own = {"data": {"values": [{"value": level[1]}]}, "encoding": {"x": across}}
    name = {"type": "text", "text": printable(level[0]), "y": -8, "color": _GREY}
    layers.append(own | {"mark": {"type": "rule", "strokeDash": [4, 3], "color": _GREY}})
    layers.append(own | {"mark": name})
    return base | {"layer": layers}


def bars_panel(frame: pl.DataFrame, title: str, missing: str) -> Spec:
    """A bar for each row of `frame`, which has a `label` and a `value`."""
    base, down = _by_label(frame, missing)
    at = {"x": axis("value", title, {}, format="~s"), "y": down}
    return base | {"mark": {"type": "bar", "color": _BLUE}, "encoding": at}


def _by_label(frame: pl.DataFrame, missing: str) -> tuple[Spec, Spec]:
    """The data and the vertical axis. A row without a value stays, and its label says so."""
    rows = [
        row | {"label": printable(row["label"]) + f" ({missing})" * (row["value"] is None)}
        for row in frame.to_dicts()
    ]
    down = {
        "field": "label",
        "type": "nominal",
        "title": None,
        "scale": {"domain": [row["label"] for row in rows]},
        "axis": {"labelLimit": 360},
    }
    return {"width": 380, "height": {"step": 28}, "data": {"values": rows}}, down


@dataclass(frozen=True, repr=False)
class Chart:
    """A picture of a result, which `plot()` gives. A notebook shows it without the internet.

    Examples:
        >>> log = nbreplay.simulate("linear", "log.parquet", rows=2000).path
        >>> nbreplay.evaluate(log, "linucb").plot().save("values.svg")
    """

    _panels: Sequence[Spec]

    def to_dict(self) -> dict[str, Any]:
        """The chart with its data, as a Vega-Lite specification."""
        return {"concat": list(self._panels), "columns": 2, "config": STYLE, "background": "white"}

    def save(self, file: PathLike) -> None:
        """Write the chart to a file whose name ends in .svg, .png or .pdf."""
        import vl_convert

        check_picture(file)
        with whole_or_absent(file) as draft:
            if Path(file).suffix.lower() == ".png":
                draft.write_bytes(vl_convert.vegalite_to_png(self.to_dict(), scale=2))
            elif Path(file).suffix.lower() == ".pdf":
                draft.write_bytes(vl_convert.vegalite_to_pdf(self.to_dict()))
            else:
                draft.write_text(self._svg(), "utf-8")

    def _svg(self) -> str:
        import vl_convert

        return vl_convert.vegalite_to_svg(self.to_dict(), allowed_base_urls=[])

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        return {"image/svg+xml": self._svg(), "text/plain": repr(self)}

    def __repr__(self) -> str:
        return "<Chart: show it in a notebook, or call save('chart.svg')>"
