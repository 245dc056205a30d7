"""PIPNet: each point's best cell gives offsets to it and to its neighbours. Shapes are as in `encoding`."""

from pathlib import Path

import torch
from torch import Tensor

from facetasks.landmarks import encoding
from facetasks.landmarks.grid_network import GridNetwork, labelled, mean_where
from facetasks.landmarks.schemes import Scheme
from facetasks.landmarks.settings import LandmarkRecipe

SCORE_WEIGHT_PER_CELL = 10 / 64  # PIPNet's 10, on its 8 x 8 grid


class PipNet(GridNetwork):
    """Outputs (N, G * G, L, 1 + 2 * (1 + K)): for each cell and point, a score and then the offsets."""

    mean_face: Tensor
    nearest: Tensor
    vote_weights: Tensor

    def __init__(self, recipe: LandmarkRecipe, scheme: Scheme, weights: Path | None) -> None:
        points, width = scheme.count, min(scheme.count, 1 + recipe.model.neighbours)
        super().__init__(recipe.model, scheme, weights, 1 + 2 * width)
        self.squared_offsets = recipe.train.offset_loss == "l2"
        self.register_buffer("mean_face", torch.zeros(points, 2))
        self.register_buffer("nearest", torch.zeros(points, width, dtype=torch.long))
        self.register_buffer("vote_weights", torch.zeros(points, points * width))

    def adapt(self, constant: Tensor) -> None:
        self.mean_face.copy_(constant)
        self.nearest.copy_(encoding.nearest_points(constant, self.nearest.shape[1] - 1))
        self.vote_weights.copy_(encoding.vote_weights(self.nearest))

    def loss(self, output: Tensor, targets: Tensor) -> Tensor:
        targets, known = labelled(targets)
        cells, offsets = encoding.encode(targets, self.nearest, self.grid)
        is_true_cell = cells[:, None] == torch.arange(self.grid**2, device=cells.device)[:, None]
        score_loss = mean_where((output[..., 0] - is_true_cell.float()).square(), known[:, None])
        miss = _offsets_at(output, cells) - offsets
        miss = miss.square() if self.squared_offsets else miss.abs()
        both_known = (known[:, :, None] * known[:, self.nearest])[..., None]
        own, neighbours = (mean_where(miss[:, :, part], both_known[:, :, part]) for part in (0, slice(1, None)))
        # The x and the y terms are each their own mean, hence the 2.
        return SCORE_WEIGHT_PER_CELL * self.grid**2 * score_loss + 2 * (own + neighbours)

    def decode(self, output: Tensor) -> Tensor:
        cells = output[..., 0].argmax(dim=1)
        return encoding.decode(cells, _offsets_at(output, cells), self.vote_weights, self.grid)


def _offsets_at(output: Tensor, cells: Tensor) -> Tensor:
    at_cell = output.gather(1, cells[:, None, :, None].expand(-1, -1, -1, output.shape[3]))
    return at_cell[:, 0, :, 1:].unflatten(2, (-1, 2))
