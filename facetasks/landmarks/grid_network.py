"""What the landmark networks share: a trunk, TCAM blocks after the chosen stages, and outputs for each grid cell."""

from pathlib import Path
from typing import Any

import torch
from timm.models.resnet import ResNet
from torch import Tensor, nn

from facetasks.data.augment import Warp
from facetasks.landmarks.schemes import Scheme
from facetasks.landmarks.settings import LandmarkModel
from facetasks.landmarks.tcam import Tcam
from facetasks.models.backbone import append_to_stage, trunk
from facetasks.network import Network


class GridNetwork(Network):
    """Outputs (faces, cells, points, `outputs`), with the cells row by row."""

    backbone: Any
    mirror: Tensor

    def __init__(self, settings: LandmarkModel, scheme: Scheme, weights: Path | None, outputs: int) -> None:
        super().__init__(settings.input_scale)
        self.grid = settings.image_size // settings.stride
        built = trunk(settings, weights, settings.stride)
        self.backbone, channels, width = built.model, list(built.stages.values()), built.width
        self.head = nn.Linear(width, scheme.count * outputs)  # a 1x1 convolution, channels last
        nn.init.normal_(self.head.weight, std=0.001)
        nn.init.zeros_(self.head.bias)
        self.tcam = nn.ModuleList(
            Tcam(count, settings.tcam) if stage in settings.tcam.canonical().stages else nn.Identity()
            for stage, count in enumerate(channels, 1)
        )
        if not isinstance(self.backbone, ResNet):  # its stages cannot be called one by one
            for end, block in zip(built.stages, self.tcam, strict=True):
                if isinstance(block, Tcam):
                    append_to_stage(end, block)
        self.register_buffer("mirror", torch.tensor(scheme.mirror))

    def features(self, images: Tensor) -> Tensor:
        net = self.backbone
        if not isinstance(net, ResNet):
            return net.forward_features(images)
        x = net.maxpool(net.act1(net.bn1(net.conv1(images))))
        for stage, tcam in enumerate(self.tcam, 1):
            x = tcam(getattr(net, f"layer{stage}")(x))
        return x

    def read_out(self, features: Tensor) -> Tensor:
        return self.head(features.flatten(2).mT).unflatten(2, (len(self.mirror), -1))

    def move_targets(self, targets: Tensor, warp: Warp) -> Tensor:
        moved = (warp.move(targets * 2 - 1) + 1) / 2
        return torch.where(warp.mirrored[:, None, None], moved[:, self.mirror], moved)


def labelled(targets: Tensor) -> tuple[Tensor, Tensor]:
    """The targets with no NaN, and 1 for each labelled point and 0 for each missing one, as (faces, points)."""
    return targets.nan_to_num(0.5), (~targets[..., 0].isnan()).to(targets.dtype)


def mean_where(losses: Tensor, wanted: Tensor) -> Tensor:
    """With no indexing, which would make the host wait for the device."""
    return (losses * (wanted / wanted.mean().clamp(min=1e-6))).mean()
