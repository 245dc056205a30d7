"""A LOPO search of 16 configurations:

Ours runs whole, from an empty cache. The plain script's grid is 4 x 4 rates of ResNet-18, on every person. Only its
diagonal is trained, on one fold, and its time is scaled by the images that the whole grid would train on. Its best on
that fold is set against our winner on the same fold. Both sides train in fp32.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import yaml

import facetasks
from benchmarks.quick.people import DATASETS, fits, later_half
from benchmarks.timing import timed
from facetasks.data.threads import cores

CONFIGURATIONS = 16
PLAIN_RATES = [2.5e-4, 5e-4, 1e-3, 2e-3]
ON_THE_CPU = {"CUDA_VISIBLE_DEVICES": ""}


def ours(data, folder):
    """Its seconds and summary, and its winner's mean error on the later half of the people."""
    settings = [*DATASETS[data.name].searched, "train.precision=fp32"]
    command = ["sweep", "gaze-quick", f"data={data}", f"storage={folder}", f"search.max_configs={CONFIGURATIONS}"]
    environment = ON_THE_CPU | {"FACETASKS_CACHE": str(folder / "cache")}
    seconds, _ = timed("facetasks", *command, *settings, environment=environment)
    summary = facetasks.load_sweep(folder / "gaze-quick").summary
    winner = settings + [f"{key}={value}" for key, value in summary["best"]["params"].items()]
    return seconds, summary, np.mean([errors for _, errors in fits(data, [("gaze-quick", winner, s) for s in (0, 1)])])


def plain(data, folder):
    """The seconds and the fits of the whole grid, and its best row on the later half of the people."""
    fold, store = later_half(data)
    people, held_out = (sorted(set(store.labels.group[rows].tolist())) for rows in (slice(None), fold.held_out))
    space = dict(setting.split("=") for setting in DATASETS[data.name].base)
    space |= {"task": "gaze", "model.name": "plain", "space": {"train.lr": PLAIN_RATES}}
    files = folder / "plain.yaml", data, folder / "plain.json"
    files[0].write_text(yaml.safe_dump(space))
    timed("benchmarks.plain.grid", *files, "+".join(held_out), environment=ON_THE_CPU)
    rows = json.loads(files[2].read_text())
    seconds_an_image = np.mean([row["seconds"] for row in rows]) / len(fold.train)
    images = CONFIGURATIONS * len(store.labels) * (len(people) - 1)
    return seconds_an_image * images / cores(), CONFIGURATIONS * len(people), min(rows, key=lambda row: row["score"])


def compare(data):
    with tempfile.TemporaryDirectory() as folder:
        their_seconds, their_fits, best = plain(data, Path(folder))
        seconds, summary, error = ours(data, Path(folder))
    print(f"| | Fits | Seconds | Speed-up | Winner | Its degrees on the later half |\n|{'---|' * 6}")
    print(
        f"| Plain script, scaled | {their_fits} | {their_seconds:.0f} | | {best['train.lr']:g} | {best['score']:.2f} |"
    )
    speed = f"{summary['fits']['trained']} | {seconds:.0f} | {their_seconds / seconds:.1f}x"
    print(f"| gaze-quick | {speed} | {summary['best']['params']} | {error:.2f} |")
    print(f"Our winner's LOPO error is {summary['best']['score']:.2f} degrees.", flush=True)
