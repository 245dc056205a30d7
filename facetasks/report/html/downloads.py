"""The files that each kind of exhibit is saved as."""

from typing import NamedTuple

from facetasks.exhibits import Chart, Exhibit, Gallery, Listing, Picture, Table
from facetasks.report.html import table_text, vega
from facetasks.report.html.latex import as_latex
from facetasks.report.html.templating import render

LABELS = {"md": "Markdown", "tex": "LaTeX"}
MEDIA = {"svg": "image/svg+xml", "pdf": "application/pdf", "png": "image/png"}


class Download(NamedTuple):
    """An exhibit in one format."""

    suffix: str
    content: bytes

    @property
    def label(self) -> str:
        return LABELS.get(self.suffix, self.suffix.upper())

    @property
    def media(self) -> str:
        return MEDIA.get(self.suffix, "text/plain;charset=utf-8")


def downloads(exhibit: Exhibit) -> list[Download]:
    """Those that the page holds."""
    files: dict[str, str | bytes] = {}
    match exhibit:
        case Table():
            files = {"csv": table_text.as_csv(exhibit), "md": table_text.as_markdown(exhibit), "tex": as_latex(exhibit)}
        case Chart():
            drawing = vega.drawing(exhibit)
            files = {"svg": drawing.svg, "pdf": drawing.pdf(), "csv": _chart_data(exhibit)}
        case Gallery():
            files = {"svg": render("gallery.svg.jinja", gallery=exhibit), "csv": _gallery_data(exhibit)}
        case Picture():
            files = {"png": exhibit.png}
        case Listing(suffix=str(suffix)):
            files = {suffix: exhibit.text}
    return [Download(suffix, own.encode() if isinstance(own, str) else own) for suffix, own in files.items()]


def _chart_data(chart: Chart) -> str:
    columns = list(dict.fromkeys(field for row in chart.data for field in row))
    rows = [list(map(row.get, columns)) for row in chart.data]
    return table_text.as_csv(Table(name=chart.name, title="", columns=columns, rows=rows))


def _gallery_data(gallery: Gallery) -> str:
    rows = [(heading, tile.sample, tile.error) for heading, tiles in gallery.rows.items() for tile in tiles]
    return table_text.as_csv(Table(name=gallery.name, title="", columns=["row", "sample", "error"], rows=rows))
