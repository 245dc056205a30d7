"""Time facetasks' training step beside plain PyTorch loops that read JPEGs through a DataLoader.

usage: python -m benchmarks.step [--size debug] [--device cpu|cuda] [--seconds N] [--fits N ...] [--task T]
                                 [--no-compile]
Both sides train the same network on the same photos with the same kinds of augmentation, on all cores.
On a GPU, each side also runs several fits on the card at once, and their images are added up.
It needs no Ray, MLflow or Optuna, and downloads nothing.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import cv2
import numpy as np
import torch

from benchmarks import step_loops
from benchmarks.timing import hardware
from facetasks.catalog import TASKS
from facetasks.config import build
from facetasks.data.dataset import Dataset, Sample
from facetasks.data.ingest.prepare import write_store
from facetasks.landmarks.schemes import IBUG_68
from facetasks.runtime.memory import keep_freed_memory
from facetasks.training.device import Worker, device_name, resolve_precision
from facetasks.training.gpu import default_device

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


def on_all(processes, function, *arguments):
    return [future.result() for future in [process.submit(function, *arguments) for process in processes]]


def loops_for(device, options):
    """By name: the function that starts each loop, and its own arguments."""
    precision = resolve_precision("auto", Worker(device=device))
    loops = {"plain": (step_loops.start_plain, "fp32")}
    if precision != "fp32":
        tuning = "AMP, channels_last and more workers" if device.type == "cuda" else "bf16 and channels_last"
        loops[f"plain with {tuning}"] = step_loops.start_plain, precision
    if device.type == "cuda":
        loops[f"facetasks ({precision}), CUDA graphs"] = step_loops.start_ours, precision, None
        if not options.no_compile:
            loops[f"facetasks ({precision}), also compiled"] = step_loops.start_ours, precision, True
        return loops
    if precision != "fp32":
        loops["facetasks, train.precision=fp32"] = step_loops.start_ours, "fp32", None
    return loops | {f"facetasks ({precision})": (step_loops.start_ours, precision, None)}


def prepare_case(case, options, folder):
    name, side, *batch_sizes = CASES[case]
    device = torch.device(options.device)
    batch_size = batch_sizes[device.type == "cuda"]
    small = {"model.size": "debug", "model.image_size": 64} if options.size == "debug" else {}
    # So few epochs that, unless it is asked for, nothing is compiled.
    settings = {"task": name, "train.batch_size": batch_size, "train.lr": 1e-4, "train.epochs": 1} | small
    recipe = build(TASKS[name].recipe, settings)
    size = recipe.model.image_size
    samples = write_photos(folder, name, side, batch_size * (32 if device.type == "cuda" and not small else 4))
    about = {"format": "", "convention": IBUG_68.name, "crop_rule": "", "margin": 1.5 if name == "landmarks" else 1}
    write_store(Dataset(task=name, samples=samples, size=size, **about), folder, size)
    return step_loops.Case(recipe, folder, samples, device)


def compare(title, case, options, plain, ours):
    """`plain` and `ours` are each side's processes, one for each fit."""
    sides, batch_size = {}, case.recipe.train.batch_size
    for loop, (function, *more) in loops_for(case.device, options).items():
        sides[loop] = plain if function is step_loops.start_plain else ours
        on_all(sides[loop], function, loop, case, len(plain), *more)
    rounds = [
        [sum(on_all(side, step_loops.steps_per_second, loop, options.seconds)) for loop, side in sides.items()]
        for _ in range(ROUNDS)
    ]
    rates = [statistics.median(rate) * batch_size for rate in zip(*rounds, strict=True)]
    print(f"\n{title}, batch {batch_size}" + (f", {len(plain)} fits a card" if len(plain) > 1 else ""))
    for loop, rate in zip(sides, rates, strict=True):
        figures = f"{rate:8.1f} images/s  {rate / rates[0]:5.2f}x plain"
        if len(rates) > 2:
            figures += f"  {rate / rates[1]:5.2f}x tuned"
        print(
            f"  {loop:48} {'ran; a null GPU has no speed' if 'NULL_GPU_CARDS' in os.environ else figures}", flush=True
        )
    on_all([*plain, *ours], step_loops.forget)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--size", choices=["full", "debug"], default="full")
    parser.add_argument("--device", choices=["cpu", "cuda"], default=default_device().type)
    parser.add_argument("--seconds", type=float, default=3, help="of each loop, in each of three rounds")
    parser.add_argument("--fits", type=int, nargs="+", default=[1, 4], help="at once, on a GPU")
    parser.add_argument("--task", choices=["gaze", "landmarks"], help="only this task's network")
    parser.add_argument("--no-compile", action="store_true", help="leave out the loop that takes minutes to compile")
    options = parser.parse_args()
    counts = options.fits if options.device == "cuda" else [1]
    print(f"{device_name(torch.device(options.device))}; {hardware()}")
    with ExitStack() as stack:
        plain = [stack.enter_context(side_process()) for _ in range(max(counts))]
        ours = [stack.enter_context(side_process(keep_freed_memory)) for _ in plain]  # set as a sweep's workers are
        for name in (name for name, (task, *_) in CASES.items() if options.task in (None, task)):
            case = prepare_case(name, options, Path(stack.enter_context(tempfile.TemporaryDirectory())))
            title = name if options.size == "full" else f"{name.partition(',')[0]}, debug size"
            for fits in counts:
                compare(title, case, options, plain[:fits], ours[:fits])


if __name__ == "__main__":
    main()
