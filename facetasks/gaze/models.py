"""Res-Swin-GE, SwinT-GE, and any timm backbone with a linear head."""

from pathlib import Path
from typing import Any

import torch
from timm.models.swin_transformer import SwinTransformerStage
from timm.models.vision_transformer import init_weights_vit_timm
from torch import Tensor, nn

from facetasks.data.augment import Warp
from facetasks.gaze import losses
from facetasks.gaze.settings import SWIN, GazeModel, GazeTrain
from facetasks.gaze.swin import pad_before_shifting
from facetasks.models.backbone import from_timm, has_stages, pooled_backbone, trunk
from facetasks.network import Network


class SwinTail(nn.Module):
    """A 1x1 convolution and the Swin stages over a trunk's last map, averaged."""

    def __init__(self, channels: int, settings: GazeModel) -> None:
        super().__init__()
        width, depths, heads = SWIN[settings.size]
        side = settings.swin_map
        drop_paths = torch.linspace(0, settings.drop_path, sum(depths)).split(list(depths))  # as Swin-T's
        self.embed = nn.Conv2d(channels, width, 1)
        self.stages = nn.Sequential()
        for index, (depth, head_count) in enumerate(zip(depths, heads, strict=True)):
            out_width = width * 2 if index else width
            stage = SwinTransformerStage(
                width,
                out_width,
                (side, side),
                depth,
                downsample=index > 0,
                num_heads=head_count,
                window_size=settings.window_size,
                drop_path=drop_paths[index].tolist(),
            )
            self.stages.append(stage)
            width, side = out_width, stage.output_resolution[0]
        self.stages.apply(init_weights_vit_timm)
        self.norm = nn.LayerNorm(width)
        self.width = width

    def forward(self, features: Tensor) -> Tensor:
        return self.norm(self.stages(self.embed(features).permute(0, 2, 3, 1))).mean((1, 2))


def _head(width: int, outputs: int = 2) -> nn.Linear:
    head = nn.Linear(width, outputs)
    nn.init.normal_(head.weight, std=0.1 / width**0.5)  # gaze spans a few tenths of a radian
    return head


class GazeOutput(Network):
    """Outputs pitch and yaw in radians. A subclass supplies `backbone`, `features` and `head`."""

    head: nn.Linear
    __loss = "l1"  # mangled, so that it meets no attribute of a subclass

    def apply_recipe(self, recipe: Any) -> None:
        self.__loss = recipe.train.loss if isinstance(recipe.train, GazeTrain) else "l1"
        if self.__loss == "bins":
            self.head = _head(self.head.in_features, 2 * losses.BINS)

    def read_out(self, features: Tensor) -> Tensor:
        return self.head(features)

    @torch.no_grad()
    def adapt(self, constant: Tensor) -> None:
        self.head.bias.copy_(losses.logits_around(constant) if self.__loss == "bins" else constant)

    def move_targets(self, targets: Tensor, warp: Warp) -> Tensor:
        # Turning or mirroring a normalised crop does the same to the gaze, about the camera's axis.
        pitch, yaw = targets.unbind(1)
        level = pitch.cos().abs()  # at 90 degrees it rounds to below zero, which would turn the yaw by 180
        left_up = torch.stack([level * yaw.sin(), pitch.sin()], dim=1)
        left, up = (warp.rotation @ left_up[..., None])[..., 0].unbind(1)
        return torch.stack([up.clamp(-1, 1).asin(), left.atan2(level * yaw.cos())], dim=1)

    def mirror_targets(self, targets: Tensor) -> Tensor:
        # Not through `move_targets`: a predicted pitch may pass 90 degrees, and would be folded back.
        return torch.stack([targets[:, 0], -targets[:, 1]], dim=1)

    def loss(self, output: Tensor, targets: Tensor) -> Tensor:
        return losses.LOSSES[self.__loss](output, targets)  # type: ignore[operator]

    def decode(self, output: Tensor) -> Tensor:
        return losses.expected_angles(output) if self.__loss == "bins" else output


class GazeNetwork(GazeOutput):
    """The bundled gaze networks: a convolutional trunk with Swin stages after it, Swin-T, or a backbone alone."""

    backbone: Any

    def __init__(self, settings: GazeModel, weights: Path | None) -> None:
        super().__init__(settings.input_scale)
        self.tail: nn.Module
        self.pools_itself = settings.name == "swint-ge" or (settings.is_plain and not has_stages(settings))
        if settings.name == "swint-ge":
            width, depths, heads = SWIN[settings.size]
            self.backbone = from_timm(
                "swin_tiny_patch4_window7_224",
                weights,
                img_size=settings.image_size,
                window_size=settings.window_size,
                embed_dim=width,
                depths=depths,
                num_heads=heads,
                drop_path_rate=settings.drop_path,
            )
            self.tail, width = nn.Identity(), width * 2 ** (len(depths) - 1)
            self._shown = {"4 x 4 patches": self.backbone.get_submodule("patch_embed.proj")}
        elif self.pools_itself:
            self.backbone, width = pooled_backbone(settings, weights)
            self._shown = {}
        else:
            built = trunk(settings, weights, settings.trunk_stride)
            self.backbone, width = built.model, built.width
            self._shown = {f"stage {number}": stage for number, stage in enumerate(built.stages, 1)}
            if settings.name == "res-swin-ge":
                tail = SwinTail(width, settings)
                self.tail, width = tail, tail.width
            else:
                self.tail = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.head = _head(width)
        if not settings.is_plain:  # a backbone stays as its weights were trained
            pad_before_shifting(self)

    def undo_corrections(self) -> None:
        pad_before_shifting(self, wanted=False)

    def shown_layers(self) -> dict[str, nn.Module]:
        return self._shown

    def features(self, images: Tensor) -> Tensor:
        return self.backbone(images) if self.pools_itself else self.tail(self.backbone.forward_features(images))
