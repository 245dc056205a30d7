"""Time `facetasks report` on a made-up gaze sweep of MPIIFaceGaze's size, and its page's opening in Chromium.

python -m benchmarks.report [--configurations 200] [--people 15] [--faces 3000] [--keep FOLDER]
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

from facetasks.report.html.evidence import featured, scored_cells
from facetasks.results.folder import SweepFolder
from facetasks.runtime.fit import start_training
from facetasks.runtime.job import Job, Resources
from facetasks.training.device import Worker
from facetasks.training.saved_model import save_model
from tests.browser import chromium_page
from tests.simulated.reported import write_sweep

OPENINGS = 5
RUNS = {"first, which also logs every run to MLflow": ["--no-faces"], "no faces": ["--no-faces"], "with faces": []}


def sweep_with_weights(root: Path, configurations: int, people: int, faces: int) -> str:
    """Untrained, and of full size, for the feature maps."""
    setup, snapshot = write_sweep(root, configurations, people, faces)
    first = scored_cells(snapshot, featured(snapshot)[0].row)[0]
    fit = setup.fit(setup.space.configuration(featured(snapshot)[0].row.params), first.fold, first.seed)
    training = start_training(Job.of(setup, Resources(1, 0), local=True), fit, Worker(device=torch.device("cpu")))
    save_model(SweepFolder.of(setup.run).fits.weights(first.key), training, {})
    return snapshot.path


def time_opening(page: Path) -> str:
    """Each time in a fresh browser context, which has no cache."""
    seconds = []
    with chromium_page() as first:
        for _ in range(OPENINGS):
            tab = first.context.browser.new_page(viewport={"width": 1280, "height": 900})
            start = time.perf_counter()
            tab.goto(page.as_uri())
            loaded = time.perf_counter() - start
            tab.wait_for_function("() => document.querySelector('#leaderboard.is-live')")
            seconds.append((loaded, time.perf_counter() - start))
            tab.close()
    loaded, live = map(statistics.median, zip(*seconds, strict=True))
    return f"it loads in {loaded:.2f} s, and its leaderboard sorts after {live:.2f} s (medians of {OPENINGS})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--configurations", type=int, default=200)
    parser.add_argument("--people", type=int, default=15)
    parser.add_argument("--faces", type=int, default=3000, help="a person")
    parser.add_argument("--keep", type=Path, help="a new folder, to look at the report afterwards")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = (options.keep or Path(scratch)).resolve()
        sweep = sweep_with_weights(root, options.configurations, options.people, options.faces)
        for label, extra in RUNS.items():
            start, cpu_before = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            subprocess.run([sys.executable, "-m", "facetasks", "report", sweep, *extra], check=True)
            cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_before
            megabytes = Path(sweep, "report.html").stat().st_size / 1e6
            seconds = time.perf_counter() - start
            print(f"{label}: {seconds:.1f} s, {cpu:.1f} s of CPU, {megabytes:.1f} MB")
        print(f"In Chromium {time_opening(Path(sweep, 'report.html'))}. The load is {os.getloadavg()[0]:.1f}.")


if __name__ == "__main__":
    main()
