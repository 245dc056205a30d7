"""timm backbones, at full or debug size."""

from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import timm
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.models.resnet import BasicBlock, ResNet
from timm.models.swin_transformer import SwinTransformer, checkpoint_filter_fn
from torch import nn

from facetasks.config import DEFAULT_BACKBONE, FULL_STRIDE, ModelSettings
from facetasks.errors import UserError
from facetasks.models.uninitialised import NoRandomWeights

DEBUG_CHANNELS = (16, 32, 32, 32)
CLASSIFIERS = ("fc.", "head.", "classifier.", "classif.", "last_linear.")
STRIDES, PROBE_SIDE = (4, 8, 16, 32), 96
MISFITS = (AssertionError, AttributeError, KeyError, RuntimeError, TypeError, ValueError)  # timm has no one error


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


def trunk(settings: ModelSettings, weights: Path | None, stride: int = FULL_STRIDE) -> Trunk:
    """`model.backbone`, up to the stage of that stride. At debug size, a narrow ResNet with one block a stage."""
    whole = _timm_trunk(settings, weights) if settings.size == "full" else _debug_trunk()
    if settings.frozen_stages:
        _freeze_through(whole.model, list(whole.stages)[settings.frozen_stages - 1])
    if stride == FULL_STRIDE:
        return whole
    if not isinstance(whole.model, ResNet):
        raise UserError(
            f"model.stride={stride} needs a ResNet. For {settings.backbone}, add model.stride={FULL_STRIDE}."
        )
    stages = dict(list(whole.stages.items())[: STRIDES.index(stride) + 1])
    for number in range(len(stages), len(STRIDES)):
        setattr(whole.model, f"layer{number + 1}", nn.Identity())
    return Trunk(whole.model, stages, list(stages.values())[-1])


def _freeze_through(model: nn.Module, stage: nn.Module) -> None:
    """All that the stage's output depends on. The backward pass then ends there."""
    outputs: list[torch.Tensor] = []
    with stage.register_forward_hook(lambda _, __, output: outputs.append(output)):
        _run_on_blank(model)
    for parameter, is_used in _used_by(model.train(), outputs[0]):
        parameter.requires_grad_(not is_used)


def _timm_trunk(settings: ModelSettings, weights: Path | None) -> Trunk:
    if not has_stages(settings):
        raise UserError(
            f"model.backbone={settings.backbone} does not give channels-first maps at strides 4, 8, 16 and 32 for "
            "any image size. Choose a convolutional network, such as resnet50, convnext_tiny or "
            "mobilenetv3_large_100. For gaze, model.name=plain takes any backbone."
        )
    model = from_timm(settings.architecture, weights)
    shapes, last = _run_stages(model)
    if not isinstance(model, ResNet):
        _freeze_unused(model, last)
    return Trunk(model.train(), {stage: shape[1] for stage, shape in shapes.items()}, last.shape[1])


def _debug_trunk() -> Trunk:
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
    return Trunk(model, dict(zip(stages, DEBUG_CHANNELS, strict=True)), DEBUG_CHANNELS[-1])


def has_stages(settings: ModelSettings) -> bool:
    """Whether `trunk` can build it."""
    return settings.size == "debug" or _has_stages(settings.architecture)


def pooled_backbone(settings: ModelSettings, weights: Path | None) -> tuple[nn.Module, int]:
    """Any timm model, a ViT too, up to the vector that its classifier would take. With that vector's length."""
    name, side = settings.architecture, settings.image_size
    if settings.stride < FULL_STRIDE or settings.frozen_stages:
        raise UserError(f"{settings.backbone} has no stages. Add model.stride={FULL_STRIDE} model.frozen_stages=0.")
    # Only timm's own loader resizes each family's position tables. `custom_load` would take the file for JAX's.
    source = {"pretrained_cfg_overlay": {"file": str(weights), "custom_load": False}} if weights else {}
    create = partial(timm.create_model, name, pretrained=bool(weights), num_classes=0, **source)  # type: ignore[arg-type]
    try:
        with NoRandomWeights() if weights else nullcontext():
            try:
                model = create(img_size=side)
            except TypeError:  # it takes any size, and so no `img_size`
                model = create()
        # That loader passes over what the file lacks, which is then still zero.
        if weights and (lacking := [key for key, own in model.named_parameters() if own.ndim > 1 and not own.any()]):
            raise ValueError(f"the file has no {lacking[0]}")
        with torch.enable_grad():
            vector = model.eval()(torch.zeros(1, 3, side, side))
            (_, width) = vector.shape
            _freeze_unused(model, vector)
    except (*MISFITS, SafetensorError) as error:
        cause, start = " ".join(str(error).split())[:200], f" from {weights}" if weights else ""
        raise UserError(
            f"model.backbone={settings.backbone} cannot be built{start} at model.image_size={side}: {cause}"
        ) from error
    return model.train(), width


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


@cache
def _has_stages(architecture: str) -> bool:
    """Run a blank image through, since timm's description of a model does not say how its maps are laid out."""
    if not timm.is_model(architecture):
        raise UserError(f"model.backbone={architecture} is not among timm's models: see timm.list_models().")
    if architecture == DEFAULT_BACKBONE:
        return True
    # A fit's starting weights must not depend on whether its process has asked this before.
    with torch.random.fork_rng(devices=[]), NoRandomWeights():
        model = from_timm(architecture, None)
    try:
        stages, last = _run_stages(model)
    except MISFITS:
        return False
    found = [shape[2:] for shape in (*stages.values(), last.shape)]
    return found == [(PROBE_SIDE // stride,) * 2 for stride in (*STRIDES, STRIDES[-1])]


def _run_stages(model: Any) -> tuple[dict[nn.Module, torch.Size], torch.Tensor]:
    """The shape that each stage gives for a blank image, and the last map."""
    shapes: dict[nn.Module, torch.Size] = {}
    ends = {stage["reduction"]: stage["module"] for stage in model.feature_info}
    stages = [model.get_submodule(ends[stride]) for stride in STRIDES]
    with ExitStack() as hooks:
        for stage in stages:
            hooks.enter_context(stage.register_forward_hook(lambda at, _, out: shapes.update({at: out.shape})))
        last = _run_on_blank(model)
    return {stage: shapes[stage] for stage in stages}, last


@torch.enable_grad()
def _run_on_blank(model: Any) -> torch.Tensor:
    return model.eval().forward_features(torch.zeros(1, 3, PROBE_SIDE, PROBE_SIDE))


def _freeze_unused(model: nn.Module, output: torch.Tensor) -> None:
    """What is left of the classifier gets no gradient, and several workers would wait for one."""
    for parameter, is_used in _used_by(model, output):
        parameter.requires_grad_(is_used)


@torch.enable_grad()
def _used_by(model: nn.Module, output: torch.Tensor) -> list[tuple[nn.Parameter, bool]]:
    """Each parameter that trains, and whether `output` depends on it."""
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    gradients = torch.autograd.grad(output.sum(), parameters, allow_unused=True)
    return [(parameter, gradient is not None) for parameter, gradient in zip(parameters, gradients, strict=True)]
