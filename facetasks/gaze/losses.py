"""`train.loss`: what a gaze network's outputs mean, and how they are compared with pitch and yaw in radians."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

BINS = 90  # of 4 degrees, round the whole circle, as L2CS-Net has for Gaze360
BIN_WIDTH = 2 * math.pi / BINS
STARTING_SPREAD = math.radians(20)  # of an untrained network's answer over the bins


def angular_loss(predicted: Tensor, targets: Tensor) -> Tensor:
    """The mean angle between the two directions. Unlike arccos, its gradient is finite where they agree."""
    first, second = _directions(predicted), _directions(targets)
    across = (torch.linalg.cross(first, second).square().sum(1) + 1e-12).sqrt()
    return across.atan2((first * second).sum(1)).mean()


def binned_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """L2CS-Net's: cross-entropy over each angle's bins, plus the squared error of their mean in degrees."""
    true_bins = ((targets + math.pi) / BIN_WIDTH).long().clamp(0, BINS - 1)
    entropy = F.cross_entropy(logits.reshape(-1, BINS), true_bins.flatten())
    return entropy + F.mse_loss(expected_angles(logits).rad2deg(), targets.rad2deg())


def expected_angles(logits: Tensor) -> Tensor:
    """From (n, 2 * BINS) to (n, 2)."""
    return (logits.reshape(-1, 2, BINS).softmax(2) * _bin_centres(logits)).sum(2)


def logits_around(angles: Tensor) -> Tensor:
    """Those of a bell over each of the two angles."""
    return -0.5 * ((_bin_centres(angles) - angles[:, None]) / STARTING_SPREAD).square().flatten()


def _bin_centres(like: Tensor) -> Tensor:
    return (torch.arange(BINS, device=like.device, dtype=like.dtype) + 0.5) * BIN_WIDTH - math.pi


def _directions(angles: Tensor) -> Tensor:
    pitch, yaw = angles.unbind(1)
    return torch.stack([pitch.cos() * yaw.sin(), pitch.sin(), pitch.cos() * yaw.cos()], dim=1)


LOSSES = {"l1": F.l1_loss, "l2": F.mse_loss, "angular": angular_loss, "bins": binned_loss}
