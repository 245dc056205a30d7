"""The dataset of the plain loops: it augments one image at a time, as most training scripts do."""

from pathlib import Path

import cv2
import numpy as np
import torch

from facetasks.landmarks.schemes import IBUG_68


class Photos(torch.utils.data.Dataset):
    """A sample has an `image`, which is a file or its pixels, a `label`, and for landmarks a `box`."""

    def __init__(self, samples, size, augment=True, zoom=0.15):
        self.samples, self.size, self.augment, self.zoom = samples, size, augment, zoom
        self.rng = np.random.default_rng(torch.initial_seed())

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        sample = self.samples[index]
        image = cv2.imread(str(sample.image), cv2.IMREAD_COLOR_RGB) if isinstance(sample.image, Path) else sample.image
        image, target = (self.gaze if sample.box is None else self.landmarks)(image, sample)
        return torch.from_numpy(image).permute(2, 0, 1) / 255, torch.tensor(target, dtype=torch.float32)

    def happens(self, chance):
        return self.augment and self.rng.random() < chance

    def gaze(self, image, sample):
        image = cv2.resize(image, (self.size, self.size))
        if self.augment:
            image = cv2.convertScaleAbs(image, alpha=self.rng.uniform(0.8, 1.2))
        return (cv2.flip(image, 1), sample.label * [1, -1]) if self.happens(0.5) else (image, sample.label)

    def landmarks(self, image, sample):
        rng, size = self.rng, self.size
        centre, stretch = (sample.box[:2] + sample.box[2:]) / 2, size / (sample.box[2:] - sample.box[:2])
        scale = 1 + rng.uniform(-self.zoom, self.zoom) * self.happens(0.5)
        matrix = cv2.getRotationMatrix2D((0, 0), rng.uniform(-30, 30) * self.happens(0.5), scale)
        matrix[:, :2] *= stretch
        matrix[:, 2] = (size - 1) / 2 - matrix[:, :2] @ centre + rng.uniform(-0.12, 0.12, 2) * size * self.happens(0.5)
        image = cv2.warpAffine(image, matrix, (size, size))
        points = (sample.label @ matrix[:, :2].T + matrix[:, 2] + 0.5) / size
        if self.happens(0.5):
            image, points = cv2.flip(image, 1), ([1, 0] + points * [-1, 1])[IBUG_68.mirror]
        if self.happens(0.5):
            extent = rng.integers(0.4 * size, size=2)
            (left, top), (width, height) = rng.integers(size - extent), extent
            image[top : top + height, left : left + width] = rng.integers(256, size=3)
        if self.happens(0.3):
            image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.1, 5) * size / 256)
        if self.happens(0.2):
            image[:] = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[..., None]
        return image, points
