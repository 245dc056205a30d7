"""One training step. It never makes the host wait for the device."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from facetasks.config import Recipe
from facetasks.data.augment import augmented_view
from facetasks.network import Network
from facetasks.training.device import DTYPES, Worker, resolve_precision
from facetasks.training.optimiser import make_optimisers

LossFunction = Callable[[Network, Tensor, Tensor], Tensor]
Backward = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]  # as `Step.backward`


def network_loss(network: Network, images: Tensor, targets: Tensor) -> Tensor:
    return network.loss(network(images), targets)


class Objective(nn.Module):
    """Network and loss as one module, for DistributedDataParallel to wrap."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, loss_function: LossFunction, images: Tensor, targets: Tensor) -> Tensor:
        return loss_function(self.network, images, targets)


class Step:
    """One optimiser step on a batch. It owns the fit's optimisers, gradient scaler and DDP wrapper.

    It runs eagerly until `FastPath` sets `fast_backward`, a compiled or captured equivalent of `backward`.
    """

    def __init__(self, network: Network, recipe: Recipe, box_share: float, worker: Worker) -> None:
        self.network, self.recipe, self.box_share, self.worker = network, recipe, box_share, worker
        self.precision = resolve_precision(recipe.train.precision, worker)
        self.optimisers = make_optimisers(network, recipe.train, self.precision)
        self.scaler = torch.amp.GradScaler(worker.device.type, enabled=self.precision == "fp16")
        self.objective: nn.Module = Objective(network)
        if worker.count > 1:
            self.objective = nn.parallel.DistributedDataParallel(self.objective, gradient_as_bucket_view=True)
        self.fast_backward: Backward | None = None

    def __call__(self, crops: Tensor, targets: Tensor, draws: Tensor, rate: float, weight: float = 1) -> Tensor:
        """Train on a batch at `rate` times the peak rates, and return its loss times `weight`."""
        scale = self.scaler.scale(torch.full((), weight, dtype=torch.float32, device=crops.device))
        loss = (self.fast_backward or self.backward)(crops, targets, draws, scale)
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = group["peak_lr"] * rate
            self.scaler.step(optimiser)
            optimiser.zero_grad()
        self.scaler.update()
        return loss * weight  # a new tensor: a CUDA graph overwrites its own

    def backward(
        self, crops: Tensor, targets: Tensor, draws: Tensor, scale: Tensor, loss_function: LossFunction = network_loss
    ) -> Tensor:
        """Augment a batch, return its loss, and leave `scale` times its gradient with the parameters."""
        images, warp = augmented_view(crops, self.box_share, self.recipe.model.image_size, self.recipe.augment, draws)
        targets = self.network.move_targets(targets, warp)
        dtype = DTYPES[self.precision]
        with torch.autocast(crops.device.type, dtype, enabled=self.precision != "fp32", cache_enabled=False):
            loss = self.objective(loss_function, images, targets)
        (loss * scale).backward()
        return loss.detach()
