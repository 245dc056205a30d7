"""Charts through Vega-Lite: the same specification draws the files here and the live chart in the browser."""

import json
import math
import resource
from contextlib import suppress
from functools import cache, lru_cache
from importlib.metadata import version
from typing import Any, NamedTuple

import vl_convert

from facetasks.errors import UserError
from facetasks.exhibits import Chart, Spec
from facetasks.exhibits.charts import BLUE, GREY, INK
from facetasks.report.html.table_text import printable
from facetasks.storage.cache import cached

WIDTH, HEIGHT, MOST_ACROSS = 900, 240, 3  # pixels, of a whole figure and of a panel
AXIS_WIDTH = 70
PNG_SCALE = 2
ADDRESS_SPACE = 80e9  # V8 reserves 64 GiB of addresses, and aborts the process if it cannot
TEXT = {"labelColor": INK, "titleColor": INK, "labelFontSize": 12, "titleFontSize": 12, "titleFontWeight": "normal"}
CONFIG: Spec = {
    "aria": False,
    "background": None,
    "font": "Liberation Sans, Arial, Helvetica, sans-serif",
    "view": {"stroke": None},
    "mark": {"color": BLUE, "tooltip": {"content": "data"}},
    "text": {"color": INK},
    "title": {"color": INK, "fontSize": 12, "anchor": "start", "frame": "group"},
    "axis": TEXT | {"domainColor": GREY, "tickColor": GREY, "gridColor": GREY, "gridOpacity": 0.2},
    "axisQuantitative": {"tickCount": 6},
    "legend": TEXT
    | {
        "orient": "bottom",
        "direction": "vertical",
        "labelLimit": 290,
        "symbolBaseFillColor": GREY,
        "title": None,
        "layout": {"bottom": {"direction": "vertical", "margin": 8}},
    },
}


class Drawing(NamedTuple):
    """A chart, drawn."""

    live: Spec  # what the page's script draws, a panel at a time
    svg: bytes

    def pdf(self) -> bytes:
        return vl_convert.svg_to_pdf(self.svg.decode())

    def png(self) -> bytes:
        return vl_convert.svg_to_png(self.svg.decode(), scale=PNG_SCALE)


def drawing(chart: Chart) -> Drawing:
    return _drawing(json.dumps([list(map(dict, chart.data)), chart.panels], default=lambda array: array.tolist()))


@lru_cache(maxsize=256)
def _drawing(chart: str) -> Drawing:
    if 0 <= resource.getrlimit(resource.RLIMIT_AS)[0] < ADDRESS_SPACE:
        raise UserError("Charts cannot be drawn under `ulimit -v`. Run `facetasks report` without that limit.")
    rows, specs = json.loads(chart)
    data = [{field: _shown(value) for field, value in row.items() if _is_given(value)} for row in rows]
    panels, across = [{"height": HEIGHT} | _printable(spec) for spec in specs], min(len(specs), MOST_ACROSS)
    whole = {
        "data": {"values": data},
        "concat": [{"width": WIDTH // across - AXIS_WIDTH} | panel for panel in panels],
        "columns": across,
        "resolve": {"scale": dict.fromkeys(["color", "shape"], "independent")},
        "config": CONFIG | {"background": "white"},
    }
    svg = vl_convert.vegalite_to_svg(json.dumps(whole), allowed_base_urls=[])
    in_black = svg.replace(f'="{INK}"', '="#000"')  # not every editor knows `currentColor`
    return Drawing({"data": data, "panels": panels, "config": CONFIG}, in_black.encode())


@cache
def library() -> bytes:
    """Vega, Vega-Lite and Vega-Embed, for the browser. Bundling them takes seconds, so it is done once."""
    with suppress(OSError, UserError):  # no cache can be written
        name = f"scripts/vega-{version('vl-convert-python')}"
        return (cached(name, lambda folder: (folder / "vega.js").write_bytes(_bundle())) / "vega.js").read_bytes()
    return _bundle()


def _bundle() -> bytes:
    return vl_convert.javascript_bundle().encode()  # type: ignore[call-arg]  # its stub lacks the default


def _is_given(value: Any) -> bool:
    return value is not None and not (isinstance(value, float) and not math.isfinite(value))


def _shown(value: Any) -> Any:
    return float(f"{value:.4g}") if isinstance(value, float) else _printable(value)


def _printable(value: Any) -> Any:
    """SVG cannot hold a control character."""
    if isinstance(value, dict):
        return {key: _printable(own) for key, own in value.items()}
    if isinstance(value, list):
        return list(map(_printable, value))
    return printable(value) if isinstance(value, str) else value
