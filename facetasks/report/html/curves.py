"""Learning curves of the leading configurations."""

from collections.abc import Iterator

import numpy as np
from matplotlib.ticker import MaxNLocator

from facetasks.errors import UserError
from facetasks.exhibits import Exhibit, Picture
from facetasks.exhibits.plotting import MAX_LINES, legend, panels, png
from facetasks.report.html.evidence import featured_rows, scored_cells
from facetasks.report.names import configuration_name, count
from facetasks.results.folder import SweepFolder
from facetasks.results.records import Cell
from facetasks.results.snapshot import Snapshot

LEAST_SHARED = 3  # a rival that the race dropped at once would cut every curve to one noisy fit


def learning_curves(folder: SweepFolder, snapshot: Snapshot) -> Iterator[Exhibit]:
    fits: dict[str, list[Cell]] = {}
    shared = set(snapshot.columns)
    for row in featured_rows(snapshot)[:MAX_LINES]:
        cells = scored_cells(snapshot, row)
        common = shared & {(cell.fold, cell.seed) for cell in cells}
        if len(common) >= (min(LEAST_SHARED, len(shared)) if fits else 1):
            fits[configuration_name(row)], shared = cells, common
    if not fits:
        return
    figure, (left, right) = panels(2, height=3.7)
    lines = []
    for cells in fits.values():
        curves = [_curve(folder, cell) for cell in cells if (cell.fold, cell.seed) in shared]
        loss, score = np.array(curves, float).mean(axis=0).T
        epochs, marker = np.arange(1, len(loss) + 1), "o" if len(loss) < 12 else ""
        lines += left.plot(epochs, loss, marker=marker, markersize=3)
        right.plot(epochs, score, marker=marker, markersize=3)
    for panel, label in ((left, "training loss"), (right, f"held-out error, {snapshot.unit}")):
        panel.set(xlabel="epoch", ylabel=label)
        panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    legend(figure, lines, list(fits))
    yield Picture(
        name="learning-curves",
        title="Learning curves",
        note=f"Over the {count(len(shared), 'fit')} that all these lines share. Only the last epoch counts.",
        png=png(figure),
    )


def _curve(folder: SweepFolder, cell: Cell) -> list[tuple[float, float | None]]:
    if (record := folder.fits.record(cell.key)) is None:
        raise UserError(f"The record {cell.key} is gone from {folder.fits.root}.")
    return [(epoch.loss, epoch.score) for epoch in record.curve]
