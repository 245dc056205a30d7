"""The optimisers, with one rate for the backbone and one for the rest, and their schedule."""

import math

import torch
from torch import Tensor

from facetasks.config import TrainSettings
from facetasks.network import Network
from facetasks.training.muon import Muon

IMAGE_CHANNELS = 3


def make_optimisers(network: Network, settings: TrainSettings, precision: str) -> list[torch.optim.Optimizer]:
    """AdamW, and with `train.optimiser=muon` also Muon, which takes the backbone's inner weight matrices."""
    backbone = list(network.backbone.parameters())
    in_backbone = set(backbone)
    rest = [parameter for parameter in network.parameters() if parameter not in in_backbone]
    backbone_lr = settings.lr if settings.backbone_lr is None else settings.backbone_lr
    optimisers: list[torch.optim.Optimizer] = []
    if settings.optimiser == "muon" and (matrices := _inner_matrices(network)):
        dtype = torch.bfloat16 if precision == "bf16" else torch.float32
        optimisers.append(Muon([{"params": matrices, "peak_lr": backbone_lr}], settings.weight_decay, dtype))
        taken = set(matrices)
        backbone = [parameter for parameter in backbone if parameter not in taken]
    groups = [{"params": rest, "peak_lr": settings.lr}, {"params": backbone, "peak_lr": backbone_lr}]
    return [*optimisers, torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=True)]


def _inner_matrices(network: Network) -> list[Tensor]:
    """Not the layer that reads the image, nor depthwise filters, whose rows have nothing to do with each other."""
    layers = (layer for layer in network.backbone.modules() if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear))
    return [layer.weight for layer in layers if layer.weight.shape[1] > IMAGE_CHANNELS and layer.weight.requires_grad]


def rate_factor(settings: TrainSettings, step: int, steps: int) -> float:
    """The share of the peak rate at a step, counted from 0."""
    progress = step / steps
    warmed = min(1.0, (step + 1) / (settings.warmup * steps)) if settings.warmup else 1.0
    match settings.schedule:
        case "cosine":
            return warmed * (1 + math.cos(math.pi * progress)) / 2
        case "step":
            return warmed * 0.1 ** sum(progress >= point for point in settings.step_down_at)
        case "constant":
            return warmed
