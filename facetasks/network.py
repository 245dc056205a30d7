"""The torch half of a task: a network that knows its own loss and how its labels move."""

from abc import ABC, abstractmethod

import torch
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from facetasks.data.augment import Warp


class Network(nn.Module, ABC):
    """Maps RGB images in 0-1, of shape (n, 3, size, size), to an fp32 output."""

    backbone: nn.Module  # trained at `train.backbone_lr`
    pixel_mean: Tensor
    pixel_std: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name, values in (("pixel_mean", IMAGENET_DEFAULT_MEAN), ("pixel_std", IMAGENET_DEFAULT_STD)):
            self.register_buffer(name, torch.tensor(values).view(1, 3, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        images = images.contiguous(memory_format=torch.channels_last)
        features = self.features((images - self.pixel_mean) / self.pixel_std)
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

    @abstractmethod
    def loss(self, output: Tensor, targets: Tensor) -> Tensor: ...

    @abstractmethod
    def decode(self, output: Tensor) -> Tensor:
        """Predictions, in the form of the targets."""
