"""A made-up gaze sweep with all that its report reads, and no training."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from facetasks.data.store import to_table
from facetasks.gaze.geometry import angular_error
from facetasks.report.html.evidence import featured, scored_cells
from facetasks.results.folder import SweepFolder
from facetasks.results.records import Epoch, NetworkCost
from facetasks.results.snapshot import Row
from facetasks.search.setup import Setup
from facetasks.search.space.space import load_space
from tests.simulated.driving import driver_of
from tests.simulated.sweep import write_store

BASELINE = 10.8  # of the store's labels


def write_sweep(root, configurations, people, faces, *overrides):
    """Scores for every cell; records and predictions where a report reads them. Returns the setup and the snapshot."""
    rng = np.random.default_rng(0)
    write_store(root / "store", people, faces)  # small crops: a report reads only the dozen that it shows
    space = load_space("gaze", [f"data={root / 'store'}", f"storage={root}", "model.pretrained=false", *overrides])
    setup, folder = Setup(space, [space.base]), SweepFolder.of(space.run)
    hardness, rows, cells = dict(zip(setup.folds, rng.lognormal(1.4, 0.2, people), strict=True)), [], []
    for _ in range(configurations):
        lr, backbone_lr = (float(f"{rate:.3g}") for rate in 10 ** rng.uniform(-4.3, -2.7, 2))
        window = int(rng.integers(1, 8))
        chosen = space.configuration({"model.window_size": window, "train.lr": lr, "train.backbone_lr": backbone_lr})
        quality = 1 + 0.3 * np.log10(lr / 4e-4) ** 2 + 0.02 * abs(window - 2)
        for fold, seed in setup.columns:
            score, fit = float(hardness[fold] * quality * rng.lognormal(0, 0.05)), setup.fit(chosen, fold, seed)
            cells.append(
                fit.replace(status="finished", score=score, baseline=BASELINE, seconds=600, epochs_done=fit.epochs)
            )
        cost = NetworkCost(mparams=30 + window / 10, gflops=6 + window % 3, latency_ms=60 + 3 * window, cpu="a CPU")
        rows.append(Row(id=chosen.id, params=chosen.params, settings=cells[-1].settings, control=False, cost=cost))
    with driver_of(space) as driver:
        snapshot = driver.snapshot("finished").replace(rows=rows, cells=cells)
    folder.write(snapshot)
    Path(folder.fits.root.url, "predictions").mkdir()
    for cell in (cell for entry in featured(snapshot) for cell in scored_cells(snapshot, entry.row)):
        curve = [Epoch(loss=1 / epoch, score=cell.score * (1 + 0.8**epoch)) for epoch in range(1, cell.epochs + 1)]
        folder.fits.end(cell.replace(curve=curve))
        held_out = setup.folds[cell.fold].held_out
        labels = setup.store.labels[held_out]
        predicted = labels.label + rng.normal(0, np.radians(cell.score) / 1.25, labels.label.shape)
        columns = {"name": labels.name, "row": held_out, "group": labels.group, "subset": labels.subset}
        columns |= {"truth": labels.label, "predicted": predicted, "error": angular_error(predicted, labels.label)}
        pq.write_table(to_table(columns), folder.fits.predictions(cell.key).url)
    return setup, folder.snapshot()
