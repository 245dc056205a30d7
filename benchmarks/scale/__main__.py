"""What a large sweep costs its driver, how busy it keeps its slots, and what its workers hold in memory.

usage: python -m benchmarks.scale [--fits 10000] [--only driver|slots|commands|storage|memory ...]
The empty fits go through the real command: Tune, Optuna, the race, records, snapshots, MLflow on SQLite, the report.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np

from benchmarks.scale.memory import second_worker
from facetasks.runtime.ray.session import this_machine
from facetasks.search.space.space import load_space
from tests.simulated import made_up
from tests.simulated.driving import driver_of
from tests.simulated.slots import simulate_slots
from tests.simulated.sweep import PEOPLE, grid, overrides, write_store
from tests.simulated.workers import reused_worker

PARTS = ("driver", "slots", "commands", "storage", "memory")
MB = 1e6
WORKERS, FEW_EPOCHS = 4, 2
FITS_PER_PROPOSAL = 2.4  # about what the race gives them; the output has the true count
REAL_EPOCHS, REAL_FITS, FIT_SECONDS = 30, 300, 600  # a real fit's epochs; how many such are timed; its assumed length
SLOTS, BUSY = 64, 0.9
UNMEASURED_DRIVER_SECONDS = 0.2  # for the slots, when the driver's part is left out
COMMAND_FITS = 6000  # the race decides the true count, which varies much and should be over 3,000
REUSED_FITS, WARM_UP_FITS = 200, 20


def print_heading(title, headings):
    print(f"\n{title}\n")
    print_row(*headings)
    print("|---" * len(headings) + "|")


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def sweep_arguments(root, name, fits, epochs=FEW_EPOCHS):
    shares = [f"resources.cpus={this_machine(count_gpus=False).cpus / WORKERS}", "resources.gpus=0"]
    return ["gaze", *overrides(root / "store", root / name, round(fits / FITS_PER_PROPOSAL), epochs), *shares]


def run(module, *arguments, expect=0):
    """The seconds on the clock, and of CPU."""
    start, before = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run([sys.executable, "-m", module, *arguments], capture_output=True, text=True)
    if done.returncode != expect:
        raise SystemExit(f"{' '.join(done.args)} ended with {done.returncode}:\n{done.stderr}")
    return time.perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def empty_sweep(root, name, fits, epochs=FEW_EPOCHS):
    """The `Meter`'s notes, the last of them at the command's end, and its MLflow writes."""
    file = root / f"{name}.json"
    run("benchmarks.scale.driver", str(file), *sweep_arguments(root, name, fits, epochs))
    return map(np.array, json.loads(file.read_text()).values())


def driver(root, fits):
    """Returns the seconds that a fit of many epochs costs the driver."""
    notes, writes = empty_sweep(root, "large", fits)
    fits = len(notes) - 1
    print_heading(
        f"{fits} empty fits of {FEW_EPOCHS} epochs on {WORKERS} workers, in ms a fit",
        ["Up to fit", "Wall", "CPU: control loop", "CPU: snapshots, progress, Ray", "CPU: its MLflow run", "RSS, MB"],
    )
    # MLflow lags behind fits that take no time, so its column follows the runs, whenever they were written.
    tenths = pairwise(np.linspace(0, fits - 1, 11).astype(int))
    for (start, end), written in zip(tenths, np.array_split(writes, 10), strict=True):
        wall, cpu, loop, mlflow, _ = (notes[end] - notes[start]) / (end - start)
        costs = wall, loop, cpu - loop - mlflow, written.mean()
        print_row(str(end + 1), *(f"{cost * 1000:.1f}" for cost in costs), f"{notes[end, -1] / MB:.0f}")
    wall, _, _, mlflow, _ = notes[-1] - notes[-2]
    print(f"\nThe end of the command took {wall:.0f} s, with {mlflow:.0f} s of CPU for MLflow to catch up.")
    growth = (notes[-2, -1] - notes[fits // 2, -1]) / (fits // 2)
    print(f"In the second half the RSS grew by {growth / 1000:.1f} kB a fit. It ended at {notes[-1, -1] / MB:.0f} MB.")
    few = _whole_cost(notes, FEW_EPOCHS)
    many = _whole_cost(next(empty_sweep(root, "long", min(fits, REAL_FITS), REAL_EPOCHS)), REAL_EPOCHS)
    seconds = max(few, many)
    print(
        f"With a fit of {FIT_SECONDS} s and {REAL_EPOCHS} epochs on each GPU, a driver that is {BUSY:.0%} busy "
        f"serves {BUSY * FIT_SECONDS / seconds:.0f} GPUs: {BUSY / seconds:.1f} for each second that a fit takes."
    )
    return seconds


def _whole_cost(notes, epochs):
    wall, cpu, _, mlflow, _ = (notes[-1] - notes[0]) / (len(notes) - 2)
    print(
        f"In all, with the end, each of {len(notes) - 1} fits of {epochs} epochs costs {wall * 1000:.0f} ms, "
        f"and {cpu * 1000:.0f} ms of the driver's CPU, {mlflow * 1000:.0f} of them in MLflow."
    )
    return wall


def slots(root, driver_seconds):
    print_heading(
        f"The busy share of {SLOTS} simulated slots, with {driver_seconds * 1000:.0f} ms of the driver a fit",
        ["Space", "Median fit, s", "Fits", f"Until the last {SLOTS} fits", "To the very end"],
    )
    spaces = {
        "grid of 196": (196, grid(7, 4)),
        "grid of 196, no race": (196, [*grid(7, 4), "search.race=false"]),
        "grid of 1,008": (1008, grid(12, 12)),
        "500 proposals": (500, []),
    }
    for name, (configurations, settings) in spaces.items():
        for seconds in (FIT_SECONDS, FIT_SECONDS // 10):
            storage = tempfile.mkdtemp(dir=root)
            space = load_space("gaze", [*overrides(root / "store", storage, configurations, 1), *settings])
            use = simulate_slots(space, slots=SLOTS, fit_seconds=seconds, driver_seconds=driver_seconds)
            print_row(name, str(seconds), str(use.fits), f"{use.until_last_fits:.1%}", f"{use.whole:.1%}")


def commands(root, fits):
    notes, _ = empty_sweep(root, "finished", fits)
    print_heading(f"Commands on a sweep of {len(notes) - 1} fits: the median of 3", ["Command", "Seconds", "CPU"])
    for name, arguments, status in (
        ("status", ["status", str(root / "finished/gaze")], 0),
        ("the finished sweep again", ["sweep", *sweep_arguments(root, "finished", fits)], 0),
        ("--help", ["--help"], 0),
        ("a settings error", ["sweep", "gaze", "train.epoch=3"], 2),
    ):
        time_command(name, arguments, status)


def storage(root):
    """Two whole grids, whose fits end at once with made-up scores."""
    fits = 0
    for name, configurations, rates, epochs in (("large", 1008, grid(12, 12), 1), ("small", 336, grid(12, 4), 2)):
        settings = [*overrides(root / "store", root / "full", configurations, epochs), *rates, "search.race=false"]
        with driver_of(load_space("gaze", [*settings, f"name={name}"])) as driver:
            fits += len(made_up.run(driver).cells)
    print_heading(f"Commands on a storage of {fits} fits: the median of 3", ["Command", "Seconds", "CPU"])
    time_command("list", ["list", str(root / "full")])
    time_command("status of its larger sweep", ["status", str(root / "full/large")])


def time_command(name, arguments, status=0):
    times = [run("facetasks", *arguments, expect=status) for _ in range(3)]
    print_row(name, *(f"{statistics.median(kind):.2f}" for kind in zip(*times, strict=True)))


def memory(root):
    second = second_worker(write_store(root / "large-store", people=3, faces=2200, side=224), root / "memory")
    print(
        f"\nA second worker maps {second.store / MB:.0f} MB of a store (PSS {second.share_of_store / MB:.0f}); "
        f"{second.own_of_store / MB:.1f} MB of that is its own. In all it adds {second.own / MB:.0f} MB."
    )
    sizes = reused_worker(write_store(root / "small-store", people=3, faces=8), root / "memory", REUSED_FITS)
    after = (f"{sizes[fits - 1] / MB:.1f} after {fits}" for fits in (WARM_UP_FITS, REUSED_FITS // 2, REUSED_FITS))
    print(f"A reused worker's RSS in MB: {', '.join(after)} fits.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--fits", type=int, default=10_000, help="about how many; from 50 to 19,000")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    if not 50 <= options.fits <= 19_000:
        parser.error("--fits must be from 50 to 19000")
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        write_store(root / "store", PEOPLE, faces=20)
        seconds = driver(root, options.fits) if "driver" in options.only else UNMEASURED_DRIVER_SECONDS
        if "slots" in options.only:
            slots(root, seconds)
        if "commands" in options.only:
            commands(root, min(options.fits, COMMAND_FITS))
        if "storage" in options.only:
            storage(root)
        if "memory" in options.only:
            memory(root)


if __name__ == "__main__":
    main()
