"""Time a LOPO sweep of 7 configurations x 15 people, from command to answer, beside its alternatives.

usage: python -m benchmarks.sweep [short] [long] [--people 15] [--seed 0]
`short` has fits of about a second, beside `plain.nested_stack`. `long` has fits of over 10 s, beside `plain.grid`.
All train the debug-size Res-Swin-GE in fp32 on the CPU, on the same JPEGs of drawn faces.
A whole grid takes as long whatever its rates, so the alternative trains one grid, and our race-off sweep the other.
Our time includes `prepare`, MLflow and the report.
"""

import argparse
import json
import tempfile
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import yaml
from scipy import stats

import facetasks
from benchmarks.timing import hardware, timed
from facetasks.gaze import drawn

ON_THE_CPU = {"CUDA_VISIBLE_DEVICES": ""}
RATE = "train.lr"
SPACE = {
    "task": "gaze",
    "model": {"size": "debug", "image_size": drawn.SIZE, "drop_path": 0},
    "train": {"batch_size": 32, "precision": "fp32"},
}
GRIDS = {  # of learning rates, since window sizes all tie on drawn faces
    "spread": [1.2e-3, 1.7e-3, 2.4e-3, 3.5e-3, 5e-3, 7e-3, 1e-2],  # about as far apart as the paper's windows
    "close": [3e-3, 4e-3, 5e-3, 6e-3, 8e-3, 1e-2, 1.3e-2],  # the race's worst case
}
CASES = {  # faces a person, epochs, and the alternative
    "short": (48, 2, "plain.nested_stack"),
    "long": (96, 12, "plain.grid"),
}


def write_people(folder, people, faces, rng):
    folder.mkdir()
    rows = ["image,person,pitch_rad,yaw_rad"]
    for number in range(people):
        person = drawn.Person.draw_from(rng)
        for index, gaze in enumerate(rng.uniform(-1, 1, (faces, 2)) * [drawn.MAX_PITCH, drawn.MAX_YAW]):
            name = f"p{number:02}-{index}.jpg"
            cv2.imwrite(str(folder / name), drawn.draw_face(person, gaze, rng)[..., ::-1])
            rows.append(f"{name},p{number:02},{gaze[0]},{gaze[1]}")
    (folder / "labels.csv").write_text("\n".join(rows))


def ours(folder, grid, race):
    """The seconds, the fits and the winner's rate."""
    storage = folder / f"{grid}-{race}"
    commands = [
        ["prepare", folder / "faces", "--out", storage / "store", "--size", drawn.SIZE],
        ["sweep", folder / f"{grid}.yaml", f"data={storage}/store", f"storage={storage}", f"search.race={race}"],
    ]
    environment = ON_THE_CPU | {"FACETASKS_CACHE": str(storage / "cache")}
    seconds = sum(timed("facetasks", *command, environment=environment)[0] for command in commands)
    sweep = facetasks.Sweep(str(storage / grid))
    fits, summary = sweep.results, sweep.summary
    fits.attrs["screening"] = summary["fits"]["screening"]
    return seconds, fits, summary["best"]["params"][RATE]


def alternative(folder, grid, name):
    files = folder / f"{grid}.yaml", folder / "faces", folder / "rows.json"
    seconds, _ = timed(f"benchmarks.{name}", *files, environment=ON_THE_CPU)
    fits = pd.DataFrame(json.loads(files[2].read_text()))
    return seconds, fits, fits.groupby(RATE).score.mean().idxmin()


def standing(fits, rate):
    """How a rate did in a whole table, by a paired t-test against that table's winner."""
    table = fits.pivot(index="fold", columns=RATE, values="score")
    best = table.mean().idxmin()
    if rate == best:
        return "the best"
    p = stats.ttest_rel(table[rate], table[best]).pvalue
    return f"{table[rate].mean() / table[best].mean() - 1:+.1%}, {'tied' if p > 0.05 else 'worse'} (p = {p:.2f})"


def print_sides(sides, other):
    """`sides` by grid and name. Of each grid, the first is whole."""
    their_seconds = sides["spread"][other][0]
    print(f"| | Rates | Seconds | Speed-up | Fits | Median fit | Its winner, in the whole table |\n|{'---|' * 7}")
    wholes = {grid: next(iter(own.values()))[1] for grid, own in sides.items()}
    for grid, own in sides.items():
        for name, (seconds, fits, winner) in own.items():
            count = len(fits) + fits.attrs.get("screening", 0)
            speed = f"{seconds:.0f} | {their_seconds / seconds:.2f}x | {count} | {fits.seconds.median():.1f} s"
            print(f"| {name} | {grid} | {speed} | {winner:g}: {standing(wholes[grid], winner)} |")
    for grid, fits in wholes.items():
        means = fits.groupby(RATE).score.mean()
        print(f"Mean errors, {grid}:", *(f"{rate:g}: {mean:.2f};" for rate, mean in means.items()), end=" ")
        print(f"the worst is {means.max() / means.min() - 1:.0%} above the best.", flush=True)


def compare(case, folder, people, seed):
    faces, epochs, other = CASES[case]
    write_people(folder / "faces", people, faces, np.random.default_rng(seed))
    for grid, rates in GRIDS.items():
        (folder / f"{grid}.yaml").write_text(yaml.safe_dump(SPACE | {"train.epochs": epochs, "space": {RATE: rates}}))
    print(f"\n{case}: {people} people x {faces} faces, {epochs} epochs", flush=True)
    sides = {
        "close": {"facetasks, race off": ours(folder, "close", False), "facetasks": ours(folder, "close", True)},
        "spread": {other: alternative(folder, "spread", other), "facetasks": ours(folder, "spread", True)},
    }
    print_sides(sides, other)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--people", type=int, default=15)
    parser.add_argument("--seed", type=int, default=1, help="of the drawn faces")
    options = parser.parse_args()
    print(hardware())
    for case in options.cases:
        with tempfile.TemporaryDirectory() as folder:
            compare(case, Path(folder), options.people, options.seed)


if __name__ == "__main__":
    main()
