"""timm backbones, at full or debug size."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import timm
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.models.resnet import BasicBlock, ResNet
from timm.models.swin_transformer import SwinTransformer, checkpoint_filter_fn
from torch import nn

from facetasks.config import ModelSettings
from facetasks.errors import UserError

DEBUG_CHANNELS = (16, 32, 32, 32)
CLASSIFIERS = ("fc.", "head.", "classifier.", "classif.", "last_linear.")
STRIDES, PROBE_SIDE = (4, 8, 16, 32), 96


def from_timm(architecture: str, weights: Path | None, **options: Any) -> nn.Module:
    """A timm model without its classifier. Unlike timm's own loader, this refuses weights that fit only in part."""
    model = timm.create_model(architecture, num_classes=0, **options)
    if weights is None:
        return model
    try:
        tensors = load_file(weights)
        if isinstance(model, SwinTransformer):
            tensors = checkpoint_filter_fn(tensors, model)  # resizes the position tables to the window
        left_out = {name for name in tensors if name.startswith(CLASSIFIERS)} - model.state_dict().keys()
        model.load_state_dict({name: tensor for name, tensor in tensors.items() if name not in left_out})
    except (RuntimeError, SafetensorError, AttributeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise UserError(f"model.pretrained: {weights} does not hold timm's {architecture}: {cause}") from error
    return model


@dataclass(frozen=True)
class Trunk:
    """A convolutional network whose `forward_features` gives its last map."""

    model: Any
    stages: dict[nn.Module, int]  # the module that ends each stage, and its channels
    width: int  # the last map's channels


def trunk(settings: ModelSettings, weights: Path | None, debug_stride: int = 32) -> Trunk:
    """`model.backbone`; at debug size, a narrow ResNet with one block a stage."""
    if settings.size == "full":
        if not timm.is_model(settings.architecture):
            raise UserError(f"model.backbone={settings.backbone} is not among timm's models: see timm.list_models().")
        return _probed(from_timm(settings.architecture, weights), settings.backbone)
    model = ResNet(
        BasicBlock,  # type: ignore[arg-type]
        layers=(1, 1, 1, 1),
        channels=DEBUG_CHANNELS,
        stem_type="deep",
        stem_width=DEBUG_CHANNELS[0] // 2,
        num_classes=0,
        global_pool="",
    )
    stages = [model.get_submodule(f"layer{number}") for number in (1, 2, 3, 4)]
    if debug_stride == 8:
        model.layer3, model.layer4, stages = nn.Identity(), nn.Identity(), stages[:2]
    return Trunk(model, dict(zip(stages, DEBUG_CHANNELS, strict=False)), DEBUG_CHANNELS[len(stages) - 1])


def append_to_stage(stage: nn.Module, block: nn.Module) -> None:
    """Pass the stage's output through `block`, whose weights stay where they are, outside the backbone.

    A forward hook would be simpler, but `torch.compile` does not tell a module with one from a module without.
    """
    stage.__class__ = _followed(type(stage))  # type: ignore[arg-type]
    stage.followers = (block,)  # type: ignore[assignment]


@cache  # compiled code is reused only for the very same class
def _followed(kind: Any) -> type[nn.Module]:
    class Followed(kind):
        def forward(self, *inputs: Any) -> Any:
            return self.followers[0](super().forward(*inputs))

    return Followed


def _probed(model: Any, name: str) -> Trunk:
    """Run a blank image through, since timm's description of a model does not say how its maps are laid out."""
    shapes: dict[nn.Module, torch.Size] = {}
    try:
        ends = {stage["reduction"]: stage["module"] for stage in model.feature_info}
        stages = [model.get_submodule(ends[stride]) for stride in STRIDES]
        with ExitStack() as hooks, torch.enable_grad():
            for stage in stages:
                hooks.enter_context(stage.register_forward_hook(lambda at, _, out: shapes.update({at: out.shape})))
            last = model.eval().forward_features(torch.zeros(1, 3, PROBE_SIDE, PROBE_SIDE))
        found = [*(shapes[stage][2:] for stage in stages), last.shape[2:]]
        fits = found == [(PROBE_SIDE // stride,) * 2 for stride in (*STRIDES, STRIDES[-1])]
    except (AssertionError, AttributeError, KeyError, RuntimeError, TypeError, ValueError):
        fits = False
    if not fits:
        raise UserError(
            f"model.backbone={name} does not give channels-first maps at strides 4, 8, 16 and 32 for any image size. "
            "Choose a convolutional network, such as resnet50, convnext_tiny or mobilenetv3_large_100."
        )
    if not isinstance(model, ResNet):
        # What is left of the classifier gets no gradient, and several workers would wait for one.
        parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        with torch.enable_grad():
            gradients = torch.autograd.grad(last.sum(), parameters, allow_unused=True)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.requires_grad_(gradient is not None)
    return Trunk(model.train(), {stage: shapes[stage][1] for stage in stages}, last.shape[1])
