"""Pieces of Vega-Lite that the charts share. A user's text goes into data and titles, and never names a field."""

import textwrap
from collections.abc import Iterable
from typing import Any

from facetasks.exhibits import Spec

# Each stands out on white and on black.
BLUE, ORANGE, GREEN, GREY = "#2f80c8", "#d9730d", "#1f9d68", "#8a9099"
COLOURS = [BLUE, ORANGE, GREEN, "#c94f92", "#8a6fd1", "#a8922b"]
MAX_LINES = len(COLOURS)  # in one chart
INK = "currentColor"  # the page's own, light or dark
LETTERS = 44  # across a panel on a phone
WRAPPED_LABEL = rf"split(trim(replace(datum.label, regexp('(.{{1,{LETTERS}}})(?: |$)', 'g'), '$1\n')), '\n')"
ROW_HEIGHT = 34


def clipped(text: str, width: int) -> str:
    """With its middle left out, since names often differ only at an end."""
    return text if len(text) <= width else f"{text[: width // 2 - 1]}…{text[-(width // 2) :]}"


def heading(text: str) -> Spec:
    """A panel's title."""
    return {"text": textwrap.wrap(clipped(text, 3 * LETTERS), LETTERS)}


def number(field: str, title: str | None = None, **scale: Any) -> Spec:
    """An axis, which need not reach zero."""
    scale = scale if scale.get("type") == "log" else {"zero": False} | scale
    return {"field": field, "type": "quantitative", "title": title or field, "scale": scale}


def where(field: str, value: Any) -> Spec:
    """A transform that keeps the rows with this value."""
    return {"filter": {"field": field, "equal": value}}


def having(field: str) -> Spec:
    """A transform that keeps the rows with any value."""
    return {"filter": {"field": field, "valid": True}}


def keyed(field: str, looks: dict[str, str], has_legend: bool = True) -> Spec:
    """A colour or a shape for each value of a field."""
    scale = {"domain": list(looks), "range": list(looks.values())}
    return {
        "field": field,
        "type": "nominal",
        "scale": scale,
        "legend": {"labelExpr": WRAPPED_LABEL} if has_legend else None,
    }


def coloured(names: Iterable[str]) -> dict[str, str]:
    return dict(zip(dict.fromkeys(names), COLOURS, strict=False))


def lines(x: Spec, y: Spec, colour: Spec, has_dots: bool = False) -> Spec:
    """The dots give the values, so they are there even when they are not seen."""
    dots = {"size": 30} if has_dots else {"size": 120, "fillOpacity": 0}
    layers = [{"mark": {"type": "line", "tooltip": None}}, {"mark": {"type": "circle", "opacity": 1, **dots}}]
    return {"encoding": {"x": x, "y": y, "color": colour}, "layer": layers}


def named_dots(name: str, rows: int, x: Spec, ends: tuple[str, str], colour: Spec) -> Spec:
    """A dot and a bar for each row. Its name stands above them, as a phone has no room beside."""
    own = f"datum['{name}']"
    label = f"length({own}) > 60 ? slice({own}, 0, 26) + '…' + slice({own}, -33) : {own}"
    return {
        "height": rows * ROW_HEIGHT,
        "encoding": {"y": {"field": name, "type": "nominal", "sort": None, "axis": None}},
        "layer": [
            {"mark": {"type": "text", "text": {"expr": label}, "x": 0, "dy": -9, "align": "left", "fontSize": 11}},
            {
                "transform": [having(ends[0])],
                "mark": {"type": "rule", "strokeWidth": 2, "yOffset": 5},
                "encoding": {"x": x | {"field": ends[0]}, "x2": {"field": ends[1]}, "color": colour},
            },
            {"mark": {"type": "circle", "size": 70, "opacity": 1, "yOffset": 5}, "encoding": {"x": x, "color": colour}},
        ],
    }
