"""Time facetasks' training step beside plain PyTorch loops that read JPEGs through a DataLoader.

usage: python -m benchmarks.step [--size debug] [--device cpu|cuda] [--seconds N]
Both sides train the same network on the same photos with the same kinds of augmentation, on all cores.
It needs no Ray, MLflow or Optuna, and downloads nothing.
"""

import argparse
import multiprocessing
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import torch

from benchmarks import step_loops
from benchmarks.timing import hardware
from facetasks.catalog import TASKS
from facetasks.config import build
from facetasks.data.dataset import Dataset, Sample
from facetasks.data.prepare import write_store
from facetasks.landmarks.schemes import IBUG_68
from facetasks.memory import keep_freed_memory
from facetasks.training.device import default_device, device_name, resolve_precision

ROUNDS = 3
CASES = {  # task, photo side, batch on a CPU, batch on a GPU
    "Res-Swin-GE, 224 px": ("gaze", 224, 32, 128),
    "PIPNet with four TCAM blocks, 256 px": ("landmarks", 384, 16, 16),
}


def write_photos(folder, task, side, count):
    """Smooth noise: it costs a JPEG decoder about as much as a photo does."""
    rng = np.random.default_rng(0)
    samples = []
    for index in range(count):
        coarse = cv2.resize(rng.integers(256, size=(24, 24, 3), dtype=np.uint8), (side, side))
        path = folder / f"{index}.jpg"
        cv2.imwrite(str(path), cv2.add(coarse, rng.integers(12, size=coarse.shape, dtype=np.uint8)))
        box = np.array([1, 1, 5, 5]) * side / 6 if task == "landmarks" else None
        label = rng.uniform(-0.3, 0.3, 2) if box is None else rng.uniform(box[0], box[2], (IBUG_68.count, 2))
        samples.append(Sample(image=path, name=path.name, origin="", group="", label=label, box=box))
    return samples


def side_process(set_up=None):
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), set_up)


def compare(case, options, folder, plain, ours):
    name, side, *batch_sizes = CASES[case]
    device = torch.device(options.device)
    batch_size = batch_sizes[device.type == "cuda"]
    small = {"model.size": "debug", "model.image_size": 64} if options.size == "debug" else {}
    settings = {"task": name, "train.batch_size": batch_size, "train.lr": 1e-4} | small
    size = build(TASKS[name].recipe, settings).model.image_size
    samples = write_photos(folder, name, side, batch_size * (32 if device.type == "cuda" else 4))
    about = {"format": "", "convention": IBUG_68.name, "crop_rule": "", "margin": 1.5 if name == "landmarks" else 1}
    write_store(Dataset(task=name, samples=samples, size=size, **about), folder, size)
    loops = {}

    def start(process, function, loop, changes, *more):
        process.submit(function, loop, settings | changes, folder, device, *more).result()
        loops[loop] = process

    precision = resolve_precision("auto", device)
    start(plain, step_loops.start_plain, "plain", {}, samples, False)
    if precision == "bf16":
        start(plain, step_loops.start_plain, "plain with bf16 and channels_last", {}, samples, True)
    if device.type == "cpu" and precision != "fp32":
        start(ours, step_loops.start_ours, "facetasks, train.precision=fp32", {"train.precision": "fp32"})
    start(ours, step_loops.start_ours, f"facetasks ({precision})", {})
    rounds = [
        [process.submit(step_loops.steps_per_second, loop, options.seconds).result() for loop, process in loops.items()]
        for _ in range(ROUNDS)
    ]
    rates = [statistics.median(rate) * batch_size for rate in zip(*rounds, strict=True)]
    print(f"\n{case if not small else case.partition(',')[0] + ', debug size'}, batch {batch_size}")
    for loop, rate in zip(loops, rates, strict=True):
        print(f"  {loop:36} {rate:8.1f} images/s  {rate / rates[0]:5.2f}x plain", flush=True)
    for process in (plain, ours):
        process.submit(step_loops.forget).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--size", choices=["full", "debug"], default="full")
    parser.add_argument("--device", choices=["cpu", "cuda"], default=default_device().type)
    parser.add_argument("--seconds", type=float, default=3, help="of each loop, in each of three rounds")
    options = parser.parse_args()
    print(f"{device_name(torch.device(options.device))}; {hardware()}")
    with side_process() as plain, side_process(keep_freed_memory) as ours:  # set as a sweep's workers are
        for case in CASES:
            with tempfile.TemporaryDirectory() as folder:
                compare(case, options, Path(folder), plain, ours)


if __name__ == "__main__":
    main()
