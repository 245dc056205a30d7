"""Landmarks on a video, as one would write it: detect, crop, run the network, write a row.

usage: python -m benchmarks.plain.video MODEL YUNET VIDEO OUT PASSES
"""

import csv
import sys

import cv2
import numpy as np
import torch

from facetasks.inference.faces.detectors import YuNet
from facetasks.network import predictions
from facetasks.training.saved_model import load_model

DETECTOR_SIDE = 640


@torch.inference_mode()
def landmarks(model, rgb, box):
    size = model.recipe.model.image_size
    left, top, right, bottom = np.maximum(np.round(box + 0.5), 0).astype(int)
    face = rgb[top:bottom, left:right]
    image = torch.from_numpy(cv2.resize(face, (size, size), interpolation=cv2.INTER_AREA)).permute(2, 0, 1)[None] / 255
    points = predictions(model.network, image, model.recipe.model.flip_test)[0].numpy()
    return points * face.shape[1::-1] + [left - 0.5, top - 0.5]


def main(model_path, yunet, video_path, out, passes):
    model, video = load_model(model_path), cv2.VideoCapture(video_path)
    detector = cv2.FaceDetectorYN.create(yunet, "", (320, 320), YuNet.LEAST_SCORE)
    with open(out, "w", newline="") as file:  # noqa: PTH123
        writer = csv.writer(file)
        writer.writerow(["frame", *(f"{axis}{point}" for point in range(68) for axis in "xy")])
        for frame, (is_read, bgr) in enumerate(iter(video.read, None)):
            if not is_read:
                break
            scale = min(1, DETECTOR_SIDE / max(bgr.shape))
            small, rgb = cv2.resize(bgr, None, fx=scale, fy=scale), cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
            detector.setInputSize(small.shape[1::-1])
            faces = detector.detect(small)[1]
            for face in [] if faces is None else faces / scale:
                box = np.tile(face[:2], 2) + np.tile(face[2:4], 2) * YuNet.to_tight
                for _ in range(int(passes)):
                    points = landmarks(model, rgb, box)
                    low, high = points.min(axis=0), points.max(axis=0)
                    box = np.concatenate([low - 0.05 * (high - low), high + 0.05 * (high - low)])
                writer.writerow([frame, *points.round(3).ravel().tolist()])


if __name__ == "__main__":
    main(*sys.argv[1:])
