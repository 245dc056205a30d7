"""timm backbones, at full or debug size."""

from pathlib import Path
from typing import Any

import timm
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.models.resnet import BasicBlock, ResNet
from timm.models.swin_transformer import SwinTransformer, checkpoint_filter_fn
from torch import nn

from facetasks.errors import UserError

DEBUG_CHANNELS = (16, 32, 32, 32)
CLASSIFIERS = ("fc.", "head.")


def from_timm(architecture: str, weights: Path | None, **options: Any) -> nn.Module:
    """A timm model without its classifier. Unlike timm's own loader, this refuses weights that fit only in part."""
    model = timm.create_model(architecture, num_classes=0, **options)
    if weights is None:
        return model
    try:
        tensors = load_file(weights)
        if isinstance(model, SwinTransformer):
            tensors = checkpoint_filter_fn(tensors, model)  # resizes the position tables to the window
        model.load_state_dict({name: tensor for name, tensor in tensors.items() if not name.startswith(CLASSIFIERS)})
    except (RuntimeError, SafetensorError, AttributeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise UserError(f"model.pretrained: {weights} does not hold timm's {architecture}: {cause}") from error
    return model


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
