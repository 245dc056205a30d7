"""The plain loop that `benchmarks.predict` times: eager PyTorch in fp32, channels last, on all cores.

usage: python -m benchmarks.plain.predict MODEL IMAGE|FOLDER OUT.csv BATCH_SIZE [BOXES.csv]
It reads an image, cuts the face, and runs the network whenever it has a batch. From facetasks it takes the network's
class and the crop, which must be the ones that the model was trained with.
"""

import csv
import json
import sys
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors.torch import load_file

from facetasks.catalog import TASKS
from facetasks.config import build
from facetasks.data.crop import crop
from facetasks.data.store import Manifest


def main(model, images, out, batch_size, boxes_file=None):
    card = json.loads(Path(model, "model.json").read_text())
    task, data = TASKS[card["task"]], Manifest(**card["data"])
    network = task.network(build(task.recipe, card["settings"]), data, None)
    network.load_state_dict(load_file(Path(model, "model.safetensors")), strict=False)
    network.to(memory_format=torch.channels_last).eval()
    paths = sorted(Path(images).glob("*.jpg")) if Path(images).is_dir() else [Path(images)]
    if boxes_file:
        _, *rows = csv.reader(Path(boxes_file).read_text().splitlines())
        boxes = {name: np.array(box, float) for name, *box in rows}
    inner = slice((data.side - data.size) // 2, (data.side + data.size) // 2)

    def face(path):
        image = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
        return crop(image, boxes[path.name], data.size, data.side)[inner, inner] if boxes_file else image

    def answer(path, predicted):
        if not boxes_file:
            return np.degrees(predicted)
        corner, opposite = boxes[path.name].reshape(2, 2)
        return (corner + predicted * (opposite - corner)).ravel()

    with Path(out).open("w", newline="") as file, torch.inference_mode():
        writer = csv.writer(file)
        for start in range(0, len(paths), int(batch_size)):
            batch = paths[start : start + int(batch_size)]
            pixels = torch.from_numpy(np.stack([face(path) for path in batch])).permute(0, 3, 1, 2) / 255
            for path, predicted in zip(batch, network.decode(network(pixels)).numpy(), strict=True):
                writer.writerow([path, *answer(path, predicted).round(3)])


if __name__ == "__main__":
    main(*sys.argv[1:])
