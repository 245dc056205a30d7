"""timm backbones, at full or debug size."""

from pathlib import Path
from typing import Any

import timm
from safetensors import SafetensorError
from timm.models.resnet import BasicBlock, ResNet
from torch import nn

from facetasks.errors import UserError

DEBUG_CHANNELS = (16, 32, 32, 32)


def from_timm(architecture: str, weights: Path | None, **options: Any) -> nn.Module:
    """A timm model without its classifier."""
    source = {"file": str(weights)} if weights else None
    try:
        return timm.create_model(
            architecture, pretrained=bool(weights), pretrained_cfg_overlay=source, num_classes=0, **options
        )
    except (RuntimeError, SafetensorError, AttributeError) as error:
        if not weights:
            raise
        raise UserError(
            f"model.pretrained: {weights} does not hold timm's {architecture}: {str(error)[:300]}"
        ) from error


def resnet(size: str, weights: Path | None, debug_stride: int = 32) -> ResNet:
    """ResNet-18 up to its last map. The debug one is narrow, with one block a stage."""
    if size == "full":
        return from_timm("resnet18", weights, global_pool="")  # type: ignore[return-value]
    model = ResNet(
        BasicBlock,  # type: ignore[arg-type]
        layers=(1, 1, 1, 1),
        channels=DEBUG_CHANNELS,
        stem_type="deep",
        stem_width=DEBUG_CHANNELS[0] // 2,
        num_classes=0,
        global_pool="",
    )
    if debug_stride == 8:
        model.layer3, model.layer4 = nn.Identity(), nn.Identity()
    return model
