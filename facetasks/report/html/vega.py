"""Charts through Vega-Lite: the same specification draws the files here and the live chart in the browser."""

import json
import math
import resource
from contextlib import suppress
from functools import cache, lru_cache
from importlib.metadata import version
from typing import Any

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


def live(chart: Chart) -> Spec:
    """What the page's script draws, a panel at a time."""
    data = [{field: _rounded(value) for field, value in row.items() if _is_given(value)} for row in chart.data]
    return _printable({"data": data, "panels": [{"height": HEIGHT} | own for own in chart.panels], "config": CONFIG})


def as_svg(chart: Chart) -> bytes:
    parts, across = live(chart), min(len(chart.panels), MOST_ACROSS)
    whole = {
        "data": {"values": parts["data"]},
        "concat": [{"width": WIDTH // across - AXIS_WIDTH} | panel for panel in parts["panels"]],
        "columns": across,
        "resolve": {"scale": dict.fromkeys(["color", "shape"], "independent")},
        "config": parts["config"] | {"background": "white"},
    }
    return _drawn(json.dumps(whole)).encode()


def as_pdf(chart: Chart) -> bytes:
    return vl_convert.svg_to_pdf(as_svg(chart).decode())


def as_png(chart: Chart) -> bytes:
    return vl_convert.svg_to_png(as_svg(chart).decode(), scale=PNG_SCALE)


@cache
def library() -> bytes:
    """Vega, Vega-Lite and Vega-Embed, for the browser. Bundling them takes seconds, so it is done once."""
    with suppress(OSError, RuntimeError):  # no cache can be written, or there is no home folder
        name = f"scripts/vega-{version('vl-convert-python')}"
        return (cached(name, lambda folder: (folder / "vega.js").write_bytes(_bundle())) / "vega.js").read_bytes()
    return _bundle()


def _bundle() -> bytes:
    return vl_convert.javascript_bundle().encode()  # type: ignore[call-arg]  # its stub lacks the default


@lru_cache(maxsize=256)
def _drawn(spec: str) -> str:
    if 0 <= resource.getrlimit(resource.RLIMIT_AS)[0] < ADDRESS_SPACE:
        raise UserError("Charts cannot be drawn under `ulimit -v`. Run `facetasks report` without that limit.")
    # Not every editor knows `currentColor`.
    return vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]).replace(f'="{INK}"', '="#000"')


def _is_given(value: Any) -> bool:
    return value is not None and not (isinstance(value, float) and not math.isfinite(value))


def _rounded(value: Any) -> Any:
    return float(f"{value:.4g}") if isinstance(value, float) else value


def _printable(value: Any) -> Any:
    """SVG cannot hold a control character."""
    if isinstance(value, dict):
        return {key: _printable(own) for key, own in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_printable, value))
    return printable(value) if isinstance(value, str) else value
