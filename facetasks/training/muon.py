"""Muon (Jordan et al., 2024): momentum whose update of each weight matrix is first made orthogonal.

torch's own takes no convolutions, and always works in bf16, which most CPUs can only emulate.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
ITERATIONS = 3  # the usual 5 took longer, and trained landmarks no better
COEFFICIENTS = (3.4445, -4.7750, 2.0315)
UPDATE_RMS = 0.2  # about AdamW's, so that one rate suits both


class Muon(torch.optim.Optimizer):
    """The Muon optimiser, for convolutions as well as linear layers. It orthogonalises in `dtype`."""

    def __init__(self, groups: list[dict[str, Any]], weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(groups, {"lr": 0.0, "weight_decay": weight_decay})
        self.dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape = defaultdict(list)  # a few large products, not many small ones
            for weight in group["params"]:
                if weight.grad is not None:
                    by_shape[weight.shape].append(weight)
            for weights in by_shape.values():
                directions = orthogonal(torch.stack([self._direction(weight) for weight in weights]))
                size = UPDATE_RMS * max(directions.shape[1:]) ** 0.5
                for weight, direction in zip(weights, directions, strict=True):
                    if group["weight_decay"]:
                        weight.mul_(1 - group["lr"] * group["weight_decay"])
                    in_order = _inputs_last(weight)
                    in_order.sub_(direction.reshape(in_order.shape), alpha=group["lr"] * size)

    def _direction(self, weight: Any) -> Tensor:
        """Nesterov's, as a matrix with a row for each output."""
        state = self.state[weight]
        if not state:
            state["momentum"] = torch.zeros_like(weight)
        state["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
        return _inputs_last(weight.grad.lerp(state["momentum"], MOMENTUM)).flatten(1).to(self.dtype)


def _inputs_last(weight: Tensor) -> Tensor:
    """As a channels-last weight lies in memory, so that flattening it copies nothing."""
    return weight.movedim(1, -1)


def orthogonal(matrices: Tensor) -> Tensor:
    """Newton-Schulz iteration: it keeps the singular vectors, and brings the singular values near 1.

    Each iteration multiplies by a polynomial of the Gram matrix, which is far smaller than a convolution's weights.
    So the factors are gathered there, and applied once. With many more iterations, bf16's rounding would grow.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonal(matrices.mT).mT
    x = matrices / torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).clamp(min=1e-12)
    gram = x @ x.mT
    product = factor = _polynomial(gram)
    for _ in range(ITERATIONS - 1):
        gram = factor @ gram @ factor
        factor = _polynomial(gram)
        product = factor @ product
    return product @ x


def _polynomial(gram: Tensor) -> Tensor:
    constant, linear, square = COEFFICIENTS
    result = torch.baddbmm(gram, gram, gram, beta=linear, alpha=square)
    result.diagonal(dim1=1, dim2=2).add_(constant)
    return result
