"""Time `facetasks report` on a made-up gaze sweep of MPIIFaceGaze's size, with every cell trained.

python -m benchmarks.report [--configurations 200] [--people 15] [--faces 3000] [--keep FOLDER]
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import torch

from facetasks.data.store import to_table
from facetasks.gaze.geometry import angular_error
from facetasks.report.html.evidence import featured_rows, scored_cells
from facetasks.results.folder import SweepFolder
from facetasks.results.records import Epoch
from facetasks.results.snapshot import Row
from facetasks.runtime.driver import Driver
from facetasks.runtime.fit import start_training
from facetasks.runtime.job import Job, Resources
from facetasks.search.setup import Setup
from facetasks.search.space.space import load_space
from facetasks.training.device import Worker
from facetasks.training.saved_model import save_model
from tests.simulated.sweep import write_store


def write_sweep(root: Path, configurations: int, people: int, faces: int) -> SweepFolder:
    """Scores for every cell; records, predictions and untrained full-size weights where a report reads them."""
    rng = np.random.default_rng(0)
    write_store(root / "store", people, faces)  # small crops: a report reads only the dozen that it shows
    space = load_space("gaze", [f"data={root / 'store'}", f"storage={root}", "model.pretrained=false"])
    setup, folder = Setup(space, [space.base]), SweepFolder.of(space.run)
    hardness, rows, cells = rng.lognormal(1.4, 0.2, people), [], []
    for _ in range(configurations):
        lr, backbone_lr = (float(f"{rate:.3g}") for rate in 10 ** rng.uniform(-4.3, -2.7, 2))
        window = int(rng.integers(1, 8))
        chosen = space.configuration({"model.window_size": window, "train.lr": lr, "train.backbone_lr": backbone_lr})
        quality = 1 + 0.3 * np.log10(lr / 4e-4) ** 2 + 0.02 * abs(window - 2)
        for (fold, seed), hard in zip(setup.columns, hardness, strict=True):
            score = hard * quality * rng.lognormal(0, 0.05)
            fit = setup.fit(chosen, fold, seed)
            cells.append(fit.replace(status="finished", score=score, seconds=600, epochs_done=fit.epochs))
        rows.append(Row(id=chosen.id, params=chosen.params, settings=cells[-1].settings, control=False))
    snapshot = Driver(setup, folder).snapshot("finished").model_copy(update={"rows": rows, "cells": cells})
    folder.write_snapshot(snapshot)
    featured = featured_rows(snapshot)
    Path(folder.root.url, "predictions").mkdir()
    for cell in (cell for row in featured for cell in scored_cells(snapshot, row)):
        curve = [Epoch(loss=1 / epoch, score=cell.score * (1 + 0.8**epoch)) for epoch in range(1, cell.epochs + 1)]
        folder.write_record(cell.replace(curve=curve))
        held_out = setup.folds[cell.fold].held_out
        labels = setup.store.labels[held_out]
        predicted = labels.label + rng.normal(0, np.radians(cell.score) / 1.25, labels.label.shape)
        columns = {"name": labels.name, "row": held_out, "group": labels.group, "subset": labels.subset}
        columns |= {"truth": labels.label, "predicted": predicted, "error": angular_error(predicted, labels.label)}
        pq.write_table(to_table(columns), folder.predictions(cell.key).url)
    first = scored_cells(snapshot, featured[0])[0]
    training = start_training(Job.of(setup, Resources(1, 0), local=True), first, Worker(device=torch.device("cpu")))
    save_model(folder.weights(first.key), training, {})
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--configurations", type=int, default=200)
    parser.add_argument("--people", type=int, default=15)
    parser.add_argument("--faces", type=int, default=3000, help="a person")
    parser.add_argument("--keep", type=Path, help="a new folder, to look at the report afterwards")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = (options.keep or Path(scratch)).resolve()
        sweep = write_sweep(root, options.configurations, options.people, options.faces).root.url
        for extra in (["--no-faces"], []):
            start, cpu_before = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            subprocess.run([sys.executable, "-m", "facetasks", "report", sweep, *extra], check=True)
            cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_before
            megabytes = Path(sweep, "report.html").stat().st_size / 1e6
            seconds = time.perf_counter() - start
            print(f"{' '.join(extra) or 'with faces'}: {seconds:.1f} s, {cpu:.1f} s of CPU, {megabytes:.1f} MB")


if __name__ == "__main__":
    main()
