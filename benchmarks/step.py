"""Time facetasks' training step beside plain PyTorch loops that read JPEGs through a DataLoader.

usage: python -m benchmarks.step [--size debug] [--device cpu|cuda] [--seconds N]
Both sides train the same network on the same photos with the same kinds of augmentation, on all cores.
It needs no Ray, MLflow or Optuna, and downloads nothing.
"""

import argparse
import itertools
import os
import platform
import statistics
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader

from facetasks.catalog import TASKS
from facetasks.config import build
from facetasks.data.dataset import Dataset, Sample
from facetasks.data.feed import Feed
from facetasks.data.prepare import write_store
from facetasks.data.store import Store
from facetasks.landmarks.schemes import IBUG_68
from facetasks.task import Fold
from facetasks.training.device import Worker, default_device, device_name
from facetasks.training.loop import Training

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


class Photos(torch.utils.data.Dataset):
    """Decodes and augments one image at a time, as most training scripts do."""

    def __init__(self, samples, size):
        self.samples, self.size, self.rng = samples, size, np.random.default_rng()

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        sample = self.samples[index]
        image = cv2.imread(str(sample.image), cv2.IMREAD_COLOR_RGB)
        image, target = (self.gaze if sample.box is None else self.landmarks)(image, sample)
        return torch.from_numpy(image).permute(2, 0, 1) / 255, torch.tensor(target, dtype=torch.float32)

    def gaze(self, image, sample):
        rng = self.rng
        image = cv2.convertScaleAbs(cv2.resize(image, (self.size, self.size)), alpha=rng.uniform(0.8, 1.2))
        return (cv2.flip(image, 1), sample.label * [1, -1]) if rng.random() < 0.5 else (image, sample.label)

    def landmarks(self, image, sample):
        rng, size = self.rng, self.size
        centre, scale = (sample.box[:2] + sample.box[2:]) / 2, size / (sample.box[2] - sample.box[0])
        scale *= 1 + rng.uniform(-0.15, 0.15) * (rng.random() < 0.5)
        matrix = cv2.getRotationMatrix2D(tuple(centre), rng.uniform(-30, 30) * (rng.random() < 0.5), scale)
        matrix[:, 2] += size / 2 - centre + rng.uniform(-0.12, 0.12, 2) * size * (rng.random() < 0.5)
        image, points = (
            cv2.warpAffine(image, matrix, (size, size)),
            (sample.label @ matrix[:, :2].T + matrix[:, 2]) / size,
        )
        if rng.random() < 0.5:
            image, points = cv2.flip(image, 1), ([1, 0] + points * [-1, 1])[IBUG_68.mirror]
        if rng.random() < 0.5:
            (left, top), (width, height) = rng.integers(size, size=2), rng.integers(0.4 * size, size=2)
            image[top : top + height, left : left + width] = rng.integers(256, size=3)
        if rng.random() < 0.3:
            image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.1, 5) * size / 256)
        if rng.random() < 0.2:
            image[:] = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[..., None]
        return image, points


def plain_steps(network, photos, batch_size, device, tuned):
    """`tuned` adds mixed precision, channels_last and pinned memory."""
    on_gpu = device.type == "cuda"
    workers = min(os.cpu_count(), 16 if tuned else 4) if on_gpu else 0  # on a CPU they would take the model's cores
    sampler = torch.utils.data.RandomSampler(photos, replacement=True, num_samples=10**7)
    loader = DataLoader(photos, batch_size, sampler=sampler, num_workers=workers, pin_memory=tuned and on_gpu)
    layout = torch.channels_last if tuned else torch.contiguous_format
    network.to(device, memory_format=layout)
    optimiser = torch.optim.AdamW(network.parameters(), 1e-4)
    for images, targets in loader:
        images = images.to(device, non_blocking=tuned, memory_format=layout)
        with torch.autocast(device.type, torch.bfloat16, enabled=tuned):
            features = network.features((images - network.pixel_mean) / network.pixel_std)
            loss = network.loss(network.read_out(features).float(), targets.to(device, non_blocking=tuned))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        yield loss


def our_steps(training):
    return itertools.chain.from_iterable(training.steps() for _ in itertools.count())


def steps_per_second(steps, seconds):
    start, count = time.perf_counter(), 0
    for loss in steps:
        count += 1
        if time.perf_counter() - start > seconds:
            loss.item()  # the device has finished
            break
    return count / (time.perf_counter() - start)


def compare(case, options, folder):
    name, side, *batch_sizes = CASES[case]
    task, device = TASKS[name], torch.device(options.device)
    batch_size = batch_sizes[device.type == "cuda"]
    small = {"model.size": "debug", "model.image_size": 64} if options.size == "debug" else {}

    def recipe(precision):
        settings = {
            "task": name,
            "train.batch_size": batch_size,
            "train.lr": 1e-4,
            "train.precision": precision,
        }
        return build(task.recipe, settings | small)

    size = recipe("auto").model.image_size
    samples = write_photos(folder, name, side, batch_size * (32 if device.type == "cuda" else 4))
    dataset = Dataset(
        task=name,
        format="",
        samples=samples,
        convention=IBUG_68.name,
        crop_rule="",
        size=size,
        margin=1.5 if name == "landmarks" else 1,
    )
    write_store(dataset, folder, size)
    store = Store(folder)
    feed, rows = Feed(store, device), np.arange(len(samples))

    def ours(precision):
        return Training(
            task,
            recipe(precision),
            feed,
            Fold(name="", train=rows, held_out=rows),
            0,
            None,
            Worker(device=device),
        )

    def plain(tuned):
        network = task.network(recipe("fp32"), store.manifest, None)
        network.adapt(torch.tensor(task.constant(task.targets(store.labels))).float())
        return plain_steps(network, Photos(samples, size), batch_size, device, tuned)

    default = ours("auto")
    loops = {"plain": plain(tuned=False)}
    if default.step.precision == "bf16":
        loops["plain with bf16 and channels_last"] = plain(tuned=True)
    if device.type == "cpu" and default.step.precision != "fp32":
        loops["facetasks, train.precision=fp32"] = our_steps(ours("fp32"))
    loops[f"facetasks ({default.step.precision})"] = our_steps(default)
    for steps in loops.values():  # compile and warm up
        for loss in itertools.islice(steps, 10 if device.type == "cuda" else 2):
            loss.item()
    rounds = [[steps_per_second(steps, options.seconds) for steps in loops.values()] for _ in range(ROUNDS)]
    rates = [statistics.median(rate) * batch_size for rate in zip(*rounds, strict=True)]
    print(f"\n{case if not small else case.partition(',')[0] + ', debug size'}, batch {batch_size}")
    for loop, rate in zip(loops, rates, strict=True):
        print(f"  {loop:36} {rate:8.1f} images/s  {rate / rates[0]:5.2f}x plain", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--size", choices=["full", "debug"], default="full")
    parser.add_argument("--device", choices=["cpu", "cuda"], default=default_device().type)
    parser.add_argument("--seconds", type=float, default=3, help="of each loop, in each of three rounds")
    options = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    hardware = device_name(torch.device(options.device))
    print(f"{hardware}, {os.cpu_count()} {platform.machine()} cores, torch {torch.__version__}")
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            compare(case, options, Path(folder))


if __name__ == "__main__":
    main()
