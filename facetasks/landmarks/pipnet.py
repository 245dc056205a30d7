"""PIPNet, with a TCAM block after the chosen stages. Shapes are as in `encoding`."""

from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from timm.models.resnet import ResNet
from torch import Tensor, nn

from facetasks.backbone import trunk
from facetasks.data.augment import Warp
from facetasks.landmarks import encoding
from facetasks.landmarks.schemes import Scheme
from facetasks.landmarks.settings import STRIDE, LandmarkRecipe
from facetasks.landmarks.tcam import Tcam
from facetasks.network import Network

SCORE_WEIGHT_PER_CELL = 10 / 64  # PIPNet's 10, on its 8 x 8 grid


class PipNet(Network):
    """Outputs (N, G * G, L, 1 + 2 * (1 + K)): for each cell and point, a score and then the offsets."""

    backbone: Any
    mean_face: Tensor
    nearest: Tensor
    vote_weights: Tensor
    mirror: Tensor

    def __init__(self, recipe: LandmarkRecipe, scheme: Scheme, weights: Path | None) -> None:
        super().__init__()
        settings = recipe.model
        self.grid = settings.image_size // STRIDE
        self.squared_offsets = recipe.train.offset_loss == "l2"
        built = trunk(settings, weights)
        self.backbone = built.model
        points, width = scheme.count, min(scheme.count, 1 + settings.neighbours)
        self.head = nn.Linear(built.width, points * (1 + 2 * width))  # a 1x1 convolution, channels last
        nn.init.normal_(self.head.weight, std=0.001)
        nn.init.zeros_(self.head.bias)
        self.tcam = nn.ModuleList(
            Tcam(count, settings.tcam) if stage in settings.tcam.canonical().stages else nn.Identity()
            for stage, count in enumerate(built.stages.values(), 1)
        )
        if not isinstance(self.backbone, ResNet):  # its stages cannot be called one by one
            for end, block in zip(built.stages, self.tcam, strict=True):
                if isinstance(block, Tcam):
                    end.register_forward_hook(block.follow)
        self.register_buffer("mean_face", torch.zeros(points, 2))
        self.register_buffer("nearest", torch.zeros(points, width, dtype=torch.long))
        self.register_buffer("vote_weights", torch.zeros(points, points * width))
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

    def adapt(self, constant: Tensor) -> None:
        self.mean_face.copy_(constant)
        self.nearest.copy_(encoding.nearest_points(constant, self.nearest.shape[1] - 1))
        self.vote_weights.copy_(encoding.vote_weights(self.nearest))

    def move_targets(self, targets: Tensor, warp: Warp) -> Tensor:
        moved = (warp.move(targets * 2 - 1) + 1) / 2
        return torch.where(warp.mirrored[:, None, None], moved[:, self.mirror], moved)

    def loss(self, output: Tensor, targets: Tensor) -> Tensor:
        cells, offsets = encoding.encode(targets, self.nearest, self.grid)
        is_true_cell = cells[:, None] == torch.arange(self.grid**2, device=cells.device)[:, None]
        score_loss = F.mse_loss(output[..., 0], is_true_cell.float())
        miss = _offsets_at(output, cells) - offsets
        miss = miss.square() if self.squared_offsets else miss.abs()
        # The x and the y terms are each their own mean, hence the 2.
        return SCORE_WEIGHT_PER_CELL * self.grid**2 * score_loss + 2 * (miss[:, :, 0].mean() + miss[:, :, 1:].mean())

    def decode(self, output: Tensor) -> Tensor:
        cells = output[..., 0].argmax(dim=1)
        return encoding.decode(cells, _offsets_at(output, cells), self.vote_weights, self.grid)


def _offsets_at(output: Tensor, cells: Tensor) -> Tensor:
    at_cell = output.gather(1, cells[:, None, :, None].expand(-1, -1, -1, output.shape[3]))
    return at_cell[:, 0, :, 1:].unflatten(2, (-1, 2))
