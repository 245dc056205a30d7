"""Time `facetasks predict` beside a plain eager loop, from command to answer, on one image and on a folder.

usage: python -m benchmarks.predict [gaze] [landmarks] [--images 5000]
The images and the untrained full-size models are generated, in a temporary folder. Gaze is Res-Swin-GE on 224 px
crops. Landmarks is PIPNet with four TCAM blocks at 256 px, on a tenth as many photos, each with a box.
The plain loop is `benchmarks/plain/predict.py`. Each side is a new process, on the CPU.
"""

import argparse
import csv
import tempfile
from pathlib import Path

import cv2
import numpy as np
import torch

from benchmarks.prepare import photo
from benchmarks.timing import hardware, timed
from facetasks.catalog import TASKS
from facetasks.config import build
from facetasks.data.loader import Loader
from facetasks.data.store import Labels, Store, finish_store, write_images
from facetasks.gaze.geometry import ROTATION_ONLY
from facetasks.landmarks.schemes import IBUG_68
from facetasks.search.setup import EVERYONE, fold_named
from facetasks.storage.location import Location
from facetasks.training.device import Worker
from facetasks.training.loop import Training
from facetasks.training.saved_model import save_model

ROUNDS, PLAIN_BATCH = 3, 16
PHOTO, FACE_SIDES = (1280, 960), (200, 500)
AGREE = 0.01  # degrees or pixels; both sides write three decimals
CASES = {
    "gaze": {"unit": "degrees", "share": 1, "shape": (2,), "convention": ROTATION_ONLY, "settings": {}},
    "landmarks": {
        "unit": "px",
        "share": 0.1,
        "shape": (68, 2),
        "convention": IBUG_68.name,
        "settings": {"model.tcam.identity_start": False},  # or the blocks would add nothing to the answers
    },
}


def write_model(folder, name, rng):
    task, case, count = TASKS[name], CASES[name], 4
    recipe = build(task.recipe, {"task": name, "model.pretrained": False, **case["settings"]})
    size, blank = recipe.model.image_size, np.full(count, "")
    labels = Labels(
        name=np.arange(count).astype(str),
        group=blank,
        split=np.full(count, "train"),
        subset=blank,
        label=rng.uniform(0, 0.5, (count, *case["shape"])),
        box=np.tile([0.0, 0, 1, 1], (count, 1)),
        image_hash=np.arange(count),
    )
    (store := folder / "store").mkdir()
    pixels = write_images(store, [np.zeros((count, size, size, 3), np.uint8)], size)
    about = {"format": "noise", "convention": case["convention"], "crop_rule": "none", "synthetic": True}
    finish_store(store, labels, pixels, task=name, size=size, side=size, **about)
    worker = Worker(device=torch.device("cpu"))
    loader, fold = Loader(Store(store), worker.device), fold_named(EVERYONE, task, labels, None)
    training = Training(task, recipe, loader, fold, 0, None, worker)
    with torch.no_grad():  # an untrained ResNet's blocks are switched off, and its norms change nothing
        for norm in training.network.modules():
            if isinstance(norm, torch.nn.BatchNorm2d):
                norm.weight.uniform_(0.5, 1.5)
                norm.running_mean.normal_(0, 0.1)
    save_model(Location.parse(folder / "model"), training, {})
    return size


def write_faces(folder, count, size, rng, with_boxes):
    """JPEG crops, or photos and their boxes."""
    (folder / "images").mkdir()
    width, height = PHOTO if with_boxes else (size, size)
    scene, boxes = photo(rng, 2000, 1500), ["image,left,top,right,bottom"]
    for index in range(count):
        x, y = rng.integers([2000 - width, 1500 - height])
        name = f"{index:06}.jpg"
        cv2.imwrite(str(folder / "images" / name), scene[y : y + height, x : x + width], [cv2.IMWRITE_JPEG_QUALITY, 90])
        if with_boxes:
            side = rng.integers(*FACE_SIDES)
            corner = rng.integers([width - side, height - side])
            boxes.append(",".join(map(str, [name, *corner, *(corner + side)])))
    (folder / "boxes.csv").write_text("\n".join(boxes))


def seconds(*arguments):
    return timed(*arguments, environment={"CUDA_VISIBLE_DEVICES": ""})[0]


def disagreement(ours_file, plain_file):
    """The largest for each face."""
    (_, *ours), plain = (list(csv.reader(file.read_text().splitlines())) for file in (ours_file, plain_file))
    if [row[0] for row in ours] != [row[0] for row in plain]:
        raise SystemExit("The two sides answered for different images.")
    return np.abs(np.array([row[5:] for row in ours], float) - np.array([row[1:] for row in plain], float)).max(axis=1)


def compare(folder, name, images, batch_sizes, rounds):
    """A table row for each batch size of the plain loop. The sides take turns, and the best round counts."""
    model, boxes = folder / "model", [folder / "boxes.csv"] * (name == "landmarks")
    ours = ["facetasks", "predict", model, images, "--out", folder / "ours.csv"]
    ours += [option for file in boxes for option in (f"--boxes={file}", "--crop=box")]  # the plain loop refines none
    plain = [["benchmarks.plain.predict", model, images, folder / f"{size}.csv", size, *boxes] for size in batch_sizes]
    our_time, *times = np.min([[seconds(*command) for command in (ours, *plain)] for _ in range(rounds)], axis=0)
    for size, plain_time in zip(batch_sizes, times, strict=True):
        apart = disagreement(folder / "ours.csv", folder / f"{size}.csv")
        speed = f"{plain_time:.1f} s | {our_time:.1f} s | {plain_time / our_time:.2f}x"
        agreement = f"{apart.max():.3f} {CASES[name]['unit']} | {(apart > AGREE).sum()}"
        print(f"| {name} | {len(apart):,} | {size} | {speed} | {agreement} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(CASES))
    parser.add_argument("--images", type=int, default=5000)
    arguments = parser.parse_args()
    print(hardware())
    columns = "Task | Images | Plain batch | Plain loop | predict | Speed-up | Largest disagreement"
    print(f"| {columns} | Faces over {AGREE} |\n|{'---|' * 8}")
    for name in arguments.tasks:
        with tempfile.TemporaryDirectory() as scratch:
            folder, rng = Path(scratch), np.random.default_rng(0)
            count = max(1, round(arguments.images * CASES[name]["share"]))
            write_faces(folder, count, write_model(folder, name, rng), rng, with_boxes=name == "landmarks")
            compare(folder, name, min((folder / "images").iterdir()), [1], ROUNDS)
            compare(folder, name, folder / "images", [1, PLAIN_BATCH], 1)


if __name__ == "__main__":
    main()
