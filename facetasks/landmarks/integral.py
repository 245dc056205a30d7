"""Integral regression: every cell estimates every point, and the answer is their mean, weighted by a softmax.

Unlike PIPNet's choice of one cell, that mean has a gradient, so the loss can be the very distance that is scored.
"""

from pathlib import Path

import torch
from torch import Tensor

from facetasks.landmarks.grid_network import GridNetwork, labelled, mean_where
from facetasks.landmarks.schemes import Scheme
from facetasks.landmarks.settings import LandmarkRecipe

DISTANCE_WEIGHT, SCORE_WEIGHT = 8, 0.2
SCORE_SPREAD = 0.5  # in cells: the sigma of the weights that a point is taught


class Integral(GridNetwork):
    """Outputs (faces, cells, points, 3): a score, and the offset from the cell's centre in cells."""

    centres: Tensor

    def __init__(self, recipe: LandmarkRecipe, scheme: Scheme, weights: Path | None) -> None:
        super().__init__(recipe.model, scheme, weights, 3)
        across = torch.arange(self.grid) + 0.5
        self.register_buffer("centres", torch.cartesian_prod(across, across).flip(1)[:, None], persistent=False)

    def adapt(self, constant: Tensor) -> None:
        """It needs nothing of the mean face."""

    def loss(self, output: Tensor, targets: Tensor) -> Tensor:
        targets, known = labelled(targets)
        distance = torch.linalg.vector_norm(self.decode(output) - targets, dim=2)
        apart = (self.centres - targets[:, None] * self.grid).square().sum(3)
        wanted = (apart / (-2 * SCORE_SPREAD**2)).softmax(1)
        cross_entropy = -(wanted * output[..., 0].log_softmax(1)).sum(1)
        return DISTANCE_WEIGHT * mean_where(distance, known) + SCORE_WEIGHT * mean_where(cross_entropy, known)

    def decode(self, output: Tensor) -> Tensor:
        return (output[..., :1].softmax(1) * (self.centres + output[..., 1:])).sum(1) / self.grid
