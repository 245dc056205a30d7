"""The plain loop that `benchmarks.quick` times: PIPNet at 128 px for 5 epochs, Adam at 1e-3, warm-up and cosine.

usage: python -m benchmarks.plain.landmarks 300W [--tuned]
It keeps the decoded photos in memory, augments as PIPNet does, and prints the NME of the test faces.
From facetasks it takes only the network and its weights. `--tuned` adds bf16 and channels_last.
"""

import math
import sys
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader

from benchmarks.plain.photos import Photos
from facetasks.catalog import TASKS
from facetasks.config import build
from facetasks.landmarks.pipnet import PipNet
from facetasks.landmarks.schemes import IBUG_68
from facetasks.models.weights import starting_weights
from facetasks.training.gpu import default_device

SIZE, EPOCHS, BATCH, RATE, WARM_UP = 128, 5, 16, 1e-3, 0.1


def read_face(path):
    points = np.loadtxt(path, skiprows=3, comments="}") - 1
    low, high = points.min(0), points.max(0)
    margin = (high - low) * 0.05
    photo = next(file for file in map(path.with_suffix, (".jpg", ".png")) if file.exists())
    image = cv2.imread(str(photo), cv2.IMREAD_COLOR_RGB)
    return SimpleNamespace(image=image, label=points, box=np.concatenate([low - margin, high + margin]))


def main(data, tuned=False):
    torch.manual_seed(0)
    cv2.setNumThreads(1)
    files = sorted(Path(data).rglob("*.pts"))
    is_test = {file: bool({"testset", "ibug"} & set(file.parts)) for file in files}
    train, test = ([read_face(file) for file in files if is_test[file] is wanted] for wanted in (False, True))
    task, device = TASKS["landmarks"], default_device()
    recipe = build(task.recipe, {"task": "landmarks", "model.image_size": SIZE, "model.tcam.stages": []})
    network = PipNet(recipe, IBUG_68, starting_weights(task, recipe))
    in_boxes = [(face.label - face.box[:2]) / (face.box[2:] - face.box[:2]) for face in train]
    network.adapt(torch.tensor(np.mean(in_boxes, axis=0)).float())
    layout = torch.channels_last if tuned else torch.contiguous_format
    network.to(device, memory_format=layout)

    def output(images):
        images = (images.to(device, memory_format=layout) - network.pixel_mean) / network.pixel_std
        with torch.autocast(device.type, torch.bfloat16, enabled=bool(tuned)):
            features = network.features(images)
        return network.read_out(features.float())

    loader = DataLoader(Photos(train, SIZE, zoom=0), BATCH, shuffle=True, drop_last=True)
    optimiser, steps = torch.optim.Adam(network.parameters(), RATE), EPOCHS * len(loader)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min(1, (step + 1) / (WARM_UP * steps)) * (1 + math.cos(math.pi * step / steps)) / 2
    )
    for _ in range(EPOCHS):
        for images, points in loader:
            optimiser.zero_grad()
            network.loss(output(images), points.to(device)).backward()
            optimiser.step()
            schedule.step()

    network.eval()
    with torch.no_grad():
        batches = DataLoader(Photos(test, SIZE, augment=False), 64)
        predicted = torch.cat([network.decode(output(images)) for images, _ in batches]).cpu().numpy()
    truth, boxes = np.stack([face.label for face in test]), np.stack([face.box for face in test])[:, None]
    distances = np.linalg.norm(boxes[..., :2] + predicted * (boxes[..., 2:] - boxes[..., :2]) - truth, axis=2)
    print(100 * np.mean(distances.mean(1) / np.linalg.norm(truth[:, 36] - truth[:, 45], axis=1)))


if __name__ == "__main__":
    main(*sys.argv[1:])
