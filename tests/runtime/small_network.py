"""A user's own network that trains in moments, and misbehaves as the environment says."""

import os
import time
from pathlib import Path

from torch import nn

from facetasks.gaze.models import GazeOutput

SPACE = """\
task: gaze
name: small
model: {network: "tests.runtime.small_network:Small", image_size: 32}
train: {epochs: 4, batch_size: 16, lr: 3e-3, precision: fp32}
search: {race: false}
report: {faces: false}
"""


class Small(GazeOutput):
    """With SMALL_HANGS_UNLESS, it hangs in its third epoch unless that file exists, which it first makes."""

    step_seconds = 0

    def __init__(self, recipe, data):
        super().__init__()
        self.backbone = nn.Sequential(nn.Conv2d(3, 16, 5, 2), nn.BatchNorm2d(16), nn.ReLU(), nn.AvgPool2d(2))
        self.head = nn.Linear(16 * 7 * 7, 2)
        self.steps = 0

    def features(self, images):
        if self.training:
            self.steps += 1
            if os.environ.get("SMALL_IS_BROKEN"):
                raise RuntimeError("uncorrectable ECC error")
            time.sleep(float(os.environ.get("SMALL_STEP_SECONDS", self.step_seconds)))
            if (unless := os.environ.get("SMALL_HANGS_UNLESS")) and self.steps == 15 and not Path(unless).exists():
                Path(unless).touch()
                hang_here()
        return self.backbone(images).flatten(1)


class Waiting(Small):
    """Its fits last a few seconds, as if on a GPU, and leave the cores to other tests."""

    step_seconds = 0.1


def hang_here():
    time.sleep(3600)
