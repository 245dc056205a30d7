"""Learning curves of the leading configurations."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from facetasks.errors import UserError
from facetasks.exhibits import Chart, Exhibit
from facetasks.exhibits.charts import MAX_LINES, coloured, having, keyed, lines, number
from facetasks.report.html.evidence import featured, scored_cells
from facetasks.report.names import count
from facetasks.results.folder import SweepFolder
from facetasks.results.records import Cell
from facetasks.results.snapshot import Snapshot

LEAST_SHARED = 3  # a rival that the race dropped at once would cut every curve to one noisy fit
MOST_DOTS = 12


def learning_curves(folder: SweepFolder, snapshot: Snapshot) -> Iterator[Exhibit]:
    fits: dict[str, list[Cell]] = {}
    shared = set(snapshot.columns)
    for entry in featured(snapshot)[:MAX_LINES]:
        cells = scored_cells(snapshot, entry.row)
        common = shared & {(cell.fold, cell.seed) for cell in cells}
        if len(common) >= (min(LEAST_SHARED, len(shared)) if fits else 1):
            fits[entry.name], shared = cells, common
    if not fits:
        return
    data: list[dict[str, Any]] = []
    for name, cells in fits.items():
        curves = [_curve(folder, cell) for cell in cells if (cell.fold, cell.seed) in shared]
        for epoch, (loss, score) in enumerate(np.array(curves, float).mean(axis=0).tolist(), 1):
            error = None if np.isnan(score) else score
            data.append({"configuration": name, "epoch": epoch, "training loss": loss, "held-out error": error})
    epochs = max(point["epoch"] for point in data)
    ticks = list(range(1, epochs + 1)) if epochs <= MOST_DOTS else None
    x = number("epoch", nice=False) | {"axis": {"format": "d"} | ({"values": ticks} if ticks else {})}
    titles = {"held-out error": f"held-out error, {snapshot.unit}", "training loss": "training loss"}
    yield Chart(
        name="learning-curves",
        title="Learning curves",
        note=f"Over the {count(len(shared), 'fit')} that all these lines share. Only the last epoch counts.",
        data=data,
        panels=[
            lines(x, number(field, title), keyed("configuration", coloured(fits), at == 0), epochs <= MOST_DOTS)
            | {"transform": [having(field)]}
            for at, (field, title) in enumerate(titles.items())
        ],
    )


def _curve(folder: SweepFolder, cell: Cell) -> list[tuple[float, float | None]]:
    if (record := folder.fits.record(cell.key)) is None:
        raise UserError(f"The record {cell.key} is gone from {folder.fits.root}.")
    return [(epoch.loss, epoch.score) for epoch in record.curve]
