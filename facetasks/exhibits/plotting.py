"""For a task that draws its own `Picture` with matplotlib. No pyplot, so no window opens and no state is shared."""

import io
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from facetasks.exhibits import charts
from facetasks.exhibits.charts import clipped

WIDTH, DPI = 10, 130  # inches; dots per inch
BLUE, ORANGE, GREEN, GREY, MAX_LINES = charts.BLUE, charts.ORANGE, charts.GREEN, charts.GREY, charts.MAX_LINES
LEGEND_LETTERS = 130  # across a figure
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a name with dollar signs stays text
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.prop_cycle": cycler(color=charts.COLOURS),
    "legend.frameon": False,
}


@contextmanager
def house_style() -> Iterator[None]:
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(STYLE)
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def panels(columns: int = 1, rows: int = 1, height: float = 3.2, **options: Any) -> tuple[Figure, list[Any]]:
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **options).flat)


def legend(figure: Figure, handles: list[Any], names: list[str]) -> None:
    across = max(1, LEGEND_LETTERS // (max(map(len, names)) + 8))
    figure.legend(
        handles, [clipped(name, LEGEND_LETTERS - 8) for name in names], loc="outside lower left", ncols=across
    )


def wrapped(text: str, width: int = 40) -> str:
    return textwrap.fill(clipped(text, 3 * width), width)


def png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=DPI)
    return file.getvalue()
