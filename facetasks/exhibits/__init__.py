"""What a report is made of, and what a task is given to make its own part of one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facetasks.data.store import Manifest, Store


@dataclass(frozen=True)
class MeanAndSd:
    """A table's cell, shown as `mean ± sd`. CSV gives each its own column."""

    mean: float
    sd: float


@dataclass(frozen=True)
class Marked:
    """A score that is not to be taken at face value. CSV gives the caution a column of its own."""

    value: float | MeanAndSd
    caution: str
    is_unreliable: bool = True  # shown as `4.10!`
    is_estimate: bool = False  # shown as `~4.10`


Value = str | int | float | MeanAndSd | Marked | None  # a string is always shown as text
Spec = dict[str, Any]  # Vega-Lite


@dataclass(frozen=True, kw_only=True)
class Table:
    """A table in a report. It is also saved as CSV, Markdown and LaTeX."""

    name: str  # of its files
    title: str
    note: str = ""
    columns: Sequence[str]
    rows: Sequence[Sequence[Value]]
    shades: dict[tuple[int, int], float] = field(default_factory=dict)  # 0 to 1, by row and column


@dataclass(frozen=True, kw_only=True)
class Chart:
    """A figure that gives its values under the pointer. It is also saved as SVG, PDF and PNG, and its data as CSV."""

    name: str
    title: str
    note: str = ""
    data: Sequence[Mapping[str, str | float | None]]
    panels: Sequence[Spec]  # with no data and no width. They stand side by side where there is room


@dataclass(frozen=True, kw_only=True)
class Picture:
    """A figure in a report, already drawn."""

    name: str
    title: str
    note: str = ""
    png: bytes
    shows_faces: bool = False  # then it is kept inside the page alone, so that redrawing the page removes it


@dataclass(frozen=True, kw_only=True)
class Tile:
    """One face in a gallery."""

    jpeg: bytes
    sample: str
    error: float | None = None


@dataclass(frozen=True, kw_only=True)
class Gallery:
    """Rows of faces. They are kept inside the page alone, so that redrawing the page removes them."""

    name: str
    title: str
    note: str = ""
    unit: str = ""  # of the errors
    rows: Mapping[str, Sequence[Tile]]  # by their headings


@dataclass(frozen=True, kw_only=True)
class Listing:
    """Text to be copied, such as commands."""

    name: str
    title: str
    note: str = ""
    text: str
    suffix: str | None = None  # with one, it is also saved as a file


@dataclass(frozen=True)
class Note:
    """A paragraph of plain text in a report."""

    text: str
    missing: bool = False  # it stands in for something that could not be drawn


Exhibit = Table | Chart | Picture | Gallery | Listing | Note


@dataclass(frozen=True, kw_only=True)
class Predictions:
    """One configuration's held-out samples, from all its scored fits. Each array has a row per sample and seed."""

    name: str  # ends with a mark in brackets, if it lacks fits or has collapsed
    config: str = ""  # its id
    settings: dict[str, Any]
    complete: bool  # it has every fold and seed
    is_close: bool = False  # it ties with the winner, or may yet
    fit: NDArray[np.str_]  # the fit's key
    fold: NDArray[np.str_]
    baseline: NDArray[np.float64]  # the fit's
    row: NDArray[np.intp]  # in the store
    sample: NDArray[np.str_]
    group: NDArray[np.str_]
    subset: NDArray[np.str_]
    truth: NDArray[np.float64]
    predicted: NDArray[np.float64]
    error: NDArray[np.float64]

    def __getitem__(self, chosen: NDArray[Any]) -> "Predictions":
        values = {column.name: getattr(self, column.name) for column in fields(self)}
        arrays: dict[str, Any] = {name: v[chosen] for name, v in values.items() if isinstance(v, np.ndarray)}
        return replace(self, **arrays)

    def mean(self, values: NDArray[Any]) -> float:
        """As a score is averaged: within each fit, and then over the fits."""
        return float(np.mean(list(mean_by(self.fit, values).values())))

    def shared_with(self, other: "Predictions") -> "Predictions":
        return self[np.isin(self.row, other.row)]


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What an analysis is given: the dataset, and the held-out predictions of the best configurations."""

    data: Manifest
    models: list[Predictions]  # at least one, the best first
    store: Callable[[], Store]  # raises a `UserError` if the data is gone

    @property
    def comparable(self) -> list[Predictions]:
        """Those that were scored on the same samples as the first."""
        return [self.models[0], *(model for model in self.models[1:] if model.complete)]


Analysis = Callable[[Evidence], Iterable[Exhibit]]


def mean_by(keys: NDArray[np.str_], values: NDArray[Any]) -> dict[str, float]:
    names, index = np.unique(keys, return_inverse=True)
    return dict(zip(names.tolist(), (np.bincount(index, values) / np.bincount(index)).tolist(), strict=True))
