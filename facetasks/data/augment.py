"""Batched augmentation on the device: each image gets its own transform, and the host reads nothing."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from facetasks.config import AugmentSettings

DRAWS = 24  # random numbers per image
GEOMETRY_CHANCE = 0.5  # of each of a shift, a turn and a zoom
MAX_OCCLUDED_SIDE = 0.4
MAX_BLUR = 5 / 256  # sigma, as a share of the side


@dataclass(frozen=True)
class Warp:
    """Takes a point p of the box, which spans -1 to 1 with y down, to zoom * rotation @ p + shift."""

    rotation: Tensor  # (n, 2, 2): a turn, after a mirror where `mirrored`
    zoom: Tensor  # (n, 1, 1)
    shift: Tensor  # (n, 1, 2)
    mirrored: Tensor  # (n,)

    @classmethod
    def mirror(cls, count: int, device: torch.device) -> "Warp":
        """For `count` images, each mirrored and no more."""
        ones = torch.ones(count, 1, 1, device=device)
        rotation = ones * torch.tensor([[-1.0, 0.0], [0.0, 1.0]], device=device)
        return cls(rotation, zoom=ones, shift=torch.zeros(count, 1, 2, device=device), mirrored=ones[:, 0, 0] > 0)

    def move(self, points: Tensor) -> Tensor:
        """Where points of shape (n, count, 2) end up."""
        return self.zoom * (points @ self.rotation.mT) + self.shift


def random_draws(count: int, generator: torch.Generator) -> Tensor:
    """All the randomness of a batch. Workers take their rows of it, so their number changes no image."""
    return torch.rand(count, DRAWS, generator=generator, device=generator.device)


def plain_view(crops: Tensor, box_share: float, size: int) -> Tensor:
    """The box alone, from uint8 crops (n, side, side, 3) to floats in 0-1 (n, 3, size, size)."""
    no_change = torch.eye(2, 3, device=crops.device).expand(len(crops), 2, 3)
    return _sample(crops, no_change, box_share, size)


def augmented_view(
    crops: Tensor, box_share: float, size: int, settings: AugmentSettings, draws: Tensor
) -> tuple[Tensor, Warp]:
    """Like `plain_view`, with a random warp, which the task applies to the labels, and a random look."""
    for_warp, for_colour, for_occlusion, for_blur, for_grey = draws.split([8, 5, 8, 2, 1], dim=1)
    warp = _draw_warp(settings, for_warp)
    back = warp.rotation.mT / warp.zoom
    images = _sample(crops, torch.cat([back, -back @ warp.shift.mT], dim=2), box_share, size)
    if settings.colour:
        images = _recolour(images, settings.colour, for_colour)
    if settings.occlude:
        images = _occlude(images, settings.occlude, for_occlusion)
    if settings.blur:
        images = _blur(images, settings.blur, for_blur)
    if settings.grey:
        images = torch.where((for_grey < settings.grey)[..., None, None], images.mean(1, keepdim=True), images)
    return images, warp


def _draw_warp(settings: AugmentSettings, draws: Tensor) -> Warp:
    mirrored = draws[:, 0] < settings.mirror
    turned, zoomed, shifted = (draws[:, 1:4] < GEOMETRY_CHANCE).unbind(1)
    amount = draws[:, 4:] * 2 - 1
    angle = turned * amount[:, 0] * math.radians(settings.turn)
    cos, sin, flip = angle.cos(), angle.sin(), 1 - 2 * mirrored.float()
    return Warp(
        rotation=torch.stack([cos * flip, -sin, sin * flip, cos], dim=1).view(-1, 2, 2),
        zoom=(1 + zoomed * amount[:, 1] * settings.zoom).view(-1, 1, 1),
        shift=(shifted[:, None] * amount[:, 2:] * 2 * settings.shift).view(-1, 1, 2),
        mirrored=mirrored,
    )


def _sample(crops: Tensor, to_box: Tensor, box_share: float, size: int) -> Tensor:
    """Read each output pixel from where `to_box` (n, 2, 3) puts it."""
    images = crops.permute(0, 3, 1, 2)
    side = round(size / box_share)
    if side < images.shape[-1]:  # sampling alone would alias; only the CPU can shrink uint8
        images = images if images.is_cpu else images.float()
        images = F.interpolate(images, (side, side), mode="bilinear", antialias=True)
    centres = (torch.arange(size, device=crops.device) * 2 + 1) / size - 1
    matrix = (to_box * box_share)[:, None, None]
    grid = matrix[..., 0] * centres[:, None] + (matrix[..., 1] * centres[:, None, None] + matrix[..., 2])
    return F.grid_sample(images.float(), grid, padding_mode="border", align_corners=False).div_(255)


def _recolour(images: Tensor, strength: float, draws: Tensor) -> Tensor:
    change = (draws[..., None, None] * 2 - 1) * strength
    gain = (1 + change[:, :1]) * (1 + change[:, 2:] / 2)
    contrast = 1 + change[:, 1:2]
    offset = images.mean((1, 2, 3), keepdim=True) * (1 - contrast)
    return torch.addcmul(offset * gain, images, contrast * gain).clamp_(0, 1)


def _occlude(images: Tensor, chance: float, draws: Tensor) -> Tensor:
    extent = draws[:, 1:3, None] * MAX_OCCLUDED_SIDE * (draws[:, :1, None] < chance)
    start = draws[:, 3:5, None] * (1 - extent)
    position = (torch.arange(images.shape[-1], device=images.device) + 0.5) / images.shape[-1]
    columns, rows = ((position >= start) & (position < start + extent)).unbind(1)
    return torch.where(rows[:, None, :, None] & columns[:, None, None, :], draws[:, 5:, None, None], images)


def _blur(images: Tensor, chance: float, draws: Tensor) -> Tensor:
    size = images.shape[-1]
    sigma = ((draws[:, 0] < chance) * draws[:, 1] * MAX_BLUR * size).clamp(min=0.05).view(-1, 1, 1, 1)
    position = torch.arange(size, device=images.device)
    exponent = ((position[:, None] - position) / sigma).square() / -2
    # Cut the far tails to exactly 0: denormal floats slow a CPU many times over.
    weights = exponent.masked_fill(exponent < -8, -torch.inf).softmax(-1)
    return weights @ images @ weights.mT
