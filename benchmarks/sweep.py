"""Time a LOPO sweep of 7 configurations x 15 people, from command to answer, beside its alternatives.

usage: python -m benchmarks.sweep [short] [long] [--people 15] [--seed 0]
`short` has fits of about a second, beside `nested_stack`. `long` has fits of over 10 s, beside `plain_grid`.
All train the debug-size Res-Swin-GE in fp32 on the CPU, on the same JPEGs of drawn faces.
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
SPACE = {
    "task": "gaze",
    "model": {"size": "debug", "image_size": drawn.SIZE},
    "train": {"batch_size": 32, "precision": "fp32"},
    "space": {"train.lr": [3e-3, 4e-3, 5e-3, 6e-3, 8e-3, 1e-2, 1.3e-2]},  # spread as the paper's windows are
}
CASES = {  # faces a person, epochs, and the alternative
    "short": (48, 2, "nested_stack"),
    "long": (96, 11, "plain_grid"),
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


def ours(folder, name, race):
    """The seconds, the fits and the winner."""
    store, environment = folder / f"{name}-store", ON_THE_CPU | {"FACETASKS_CACHE": str(folder / f"{name}-cache")}
    commands = [
        ["prepare", folder / "faces", "--out", store, "--size", drawn.SIZE],
        ["sweep", folder / "space.yaml", f"data={store}", f"storage={folder / name}", f"search.race={race}"],
    ]
    seconds = sum(timed("facetasks", *command, environment=environment)[0] for command in commands)
    sweep = facetasks.Sweep(str(folder / name / "space"))
    return seconds, sweep.results, sweep.summary["best"]["config"]


def alternative(folder, name):
    files = folder / "space.yaml", folder / "faces", folder / "rows.json"
    seconds, _ = timed(f"benchmarks.{name}", *files, environment=ON_THE_CPU)
    fits = pd.DataFrame(json.loads(files[2].read_text()))
    return seconds, fits, fits.groupby("config").score.mean().idxmin()


def standing(fits, config):
    """How `config` did in a whole table, by a paired t-test against that table's winner."""
    table = fits.pivot(index="fold", columns="config", values="score")
    best = table.mean().idxmin()
    if config == best:
        return "the winner"
    p = stats.ttest_rel(table[config], table[best]).pvalue
    return f"{table[config].mean() / table[best].mean() - 1:+.1%}, {'tied' if p > 0.05 else 'worse'} (p = {p:.2f})"


def compare(case, folder, people, seed):
    faces, epochs, other = CASES[case]
    write_people(folder / "faces", people, faces, np.random.default_rng(seed))
    (folder / "space.yaml").write_text(yaml.safe_dump(SPACE | {"train.epochs": epochs}))
    sides = {"facetasks": ours(folder, "raced", True), "facetasks, race off": ours(folder, "whole", False)}
    sides[other] = their_seconds, their_fits, _ = alternative(folder, other)
    whole = sides["facetasks, race off"][1]
    print(f"\n{case}: {people} people x {faces} faces, {epochs} epochs")
    print(f"| | Seconds | Speed-up | Fits | Median fit | Its winner in our whole table | In {other}'s |\n|{'---|' * 7}")
    for name, (seconds, fits, winner) in sides.items():
        each = f"{fits.seconds.median():.1f} s" if "seconds" in fits else ""
        winners = f"{standing(whole, winner)} | {standing(their_fits, winner)}"
        print(f"| {name} | {seconds:.0f} | {their_seconds / seconds:.2f}x | {len(fits)} | {each} | {winners} |")
    for name, fits in (("facetasks", whole), (other, their_fits)):
        means = fits.groupby("config").score.mean()
        print(f"Mean errors by {name}: {' '.join(f'{mean:.2f}' for mean in means)}", end="; ")
        print(f"the worst is {means.max() / means.min() - 1:.0%} above the best.", flush=True)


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
