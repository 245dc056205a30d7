"""The torch half of a task: a network that knows its own loss and how its labels move."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn

from facetasks.data.augment import Warp
from facetasks.input_scale import IMAGENET, InputScale

FLAT_IMAGE = 0.05  # added to an image's deviation, so that a blank one's noise is not blown up


class Network(nn.Module, ABC):
    """Maps RGB images in 0-1, of shape (n, 3, size, size), to an fp32 output."""

    backbone: nn.Module  # trained at `train.backbone_lr`
    pixel_mean: Tensor
    pixel_std: Tensor
    __standardises = False

    def __init__(self, input_scale: InputScale = IMAGENET) -> None:
        super().__init__()
        for name in ("pixel_mean", "pixel_std"):
            self.register_buffer(name, torch.empty(1, 3, 1, 1), persistent=False)
        self.set_input_scale(input_scale)

    def set_input_scale(self, input_scale: InputScale) -> None:
        self.__input_scale = input_scale  # mangled: a subclass may have an `input_scale` of its own
        for buffer, values in zip((self.pixel_mean, self.pixel_std), input_scale, strict=True):
            buffer.copy_(torch.tensor(values).view_as(buffer))

    def get_input_scale(self) -> InputScale:
        return self.__input_scale

    def standardise_images(self) -> None:
        """From now on, give every image the same brightness, tint and contrast."""
        self.__standardises = True

    def apply_recipe(self, recipe: Any) -> None:
        """Apply the settings that a base class handles for its subclasses. Called once, straight after `__init__`."""

    def undo_corrections(self) -> None:
        """Become the network that was trained before its `Recipe.corrections`, to predict as a model of then did."""

    def forward(self, images: Tensor) -> Tensor:
        images = images.contiguous(memory_format=torch.channels_last)
        images = (images - self.pixel_mean) / self.pixel_std
        if self.__standardises:
            images = images - images.mean((2, 3), keepdim=True)
            images = images / (images.std((1, 2, 3), keepdim=True) + FLAT_IMAGE)
        features = self.features(images)
        with torch.autocast(images.device.type, enabled=False):  # 16 bits are too few for angles and offsets
            return self.read_out(features.float())

    def shown_layers(self) -> dict[str, nn.Module]:
        """The layers whose maps a report draws, by title."""
        return {}

    @abstractmethod
    def features(self, images: Tensor) -> Tensor: ...

    @abstractmethod
    def read_out(self, features: Tensor) -> Tensor: ...

    @abstractmethod
    def adapt(self, constant: Tensor) -> None:
        """Take what is needed from the training targets' `Task.constant`, before training."""

    @abstractmethod
    def move_targets(self, targets: Tensor, warp: Warp) -> Tensor:
        """The targets of the warped images."""

    def mirror_targets(self, targets: Tensor) -> Tensor:
        """The targets, or predictions, of the mirrored images."""
        return self.move_targets(targets, Warp.mirror(targets.shape[0], targets.device))

    @abstractmethod
    def loss(self, output: Tensor, targets: Tensor) -> Tensor: ...

    @abstractmethod
    def decode(self, output: Tensor) -> Tensor:
        """Predictions, in the form of the targets."""


def predictions(network: Network, images: Tensor, flip_test: bool) -> Tensor:
    """In the form of the targets. With `flip_test`, each is the mean of those for the image and its mirror image."""
    direct = network.decode(network(images))
    return (direct + network.mirror_targets(network.decode(network(images.flip(3))))) / 2 if flip_test else direct
