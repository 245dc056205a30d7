"""PIPNet's encoding: a grid cell per point, with offsets from it to the point and its neighbours.

Shapes: N faces, L points, K neighbours, G cells across. Points are in 0-1 across the box.
"""

import torch
from torch import Tensor


def nearest_points(mean_face: Tensor, neighbours: int) -> Tensor:
    """(L, 1 + K): each point itself, then its neighbours, nearest first."""
    distance = (mean_face[:, None] - mean_face).norm(dim=2).fill_diagonal_(-1)
    return distance.argsort(dim=1, stable=True)[:, : neighbours + 1]


def vote_weights(nearest: Tensor) -> Tensor:
    """(L, L * (1 + K)): how much each estimate counts towards each point.

    PIPNet repeats every point's list of neighbour votes to the length of the longest, then adds its own.
    """
    count, width = nearest.shape
    is_for = nearest.flatten() == torch.arange(count)[:, None]
    is_own = is_for & (torch.arange(count * width) % width == 0)
    is_vote = is_for & ~is_own
    votes = is_vote.sum(dim=1, keepdim=True)
    place = is_vote.cumsum(dim=1) - 1
    repeats = ((votes.max() - place) / votes.clamp(min=1)).ceil()
    weights = is_own + is_vote * repeats
    return weights / weights.sum(dim=1, keepdim=True)


def encode(points: Tensor, nearest: Tensor, grid: int) -> tuple[Tensor, Tensor]:
    """Each point's cell number (N, L) and its offsets (N, L, 1 + K, 2), in cells."""
    scaled = points * grid
    corner = scaled.floor().clamp(0, grid - 1)
    return (corner[..., 1] * grid + corner[..., 0]).long(), scaled[:, nearest] - corner[:, :, None]


def decode(cells: Tensor, offsets: Tensor, weights: Tensor, grid: int) -> Tensor:
    """The inverse of `encode`: (N, L, 2)."""
    corner = torch.stack([cells % grid, cells // grid], dim=-1)
    return weights @ (corner[:, :, None] + offsets).flatten(1, 2) / grid
