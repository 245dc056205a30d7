"""AdamW with one rate for the backbone and one for the rest, and their schedule."""

import math

import torch

from facetasks.config import TrainSettings
from facetasks.network import Network


def make_optimiser(network: Network, settings: TrainSettings) -> torch.optim.AdamW:
    backbone = list(network.backbone.parameters())
    in_backbone = set(backbone)
    rest = [parameter for parameter in network.parameters() if parameter not in in_backbone]
    backbone_lr = settings.lr if settings.backbone_lr is None else settings.backbone_lr
    groups = [{"params": rest, "peak_lr": settings.lr}, {"params": backbone, "peak_lr": backbone_lr}]
    return torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=True)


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
