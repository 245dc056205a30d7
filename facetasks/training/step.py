"""One training step. It never makes the host wait for the device."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from facetasks.config import Recipe
from facetasks.data.augment import augmented_view
from facetasks.network import Network
from facetasks.training.device import DTYPES, Worker, resolve_precision
from facetasks.training.optimiser import make_optimiser

COMPILED_ARCHITECTURES = 256  # torch keeps 8 by default, and then silently stops compiling


class Objective(nn.Module):
    """Network and loss as one module, so that they compile to one graph."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor, targets: Tensor) -> Tensor:
        return self.network.loss(self.network(images), targets)


class Step:
    def __init__(self, network: Network, recipe: Recipe, box_share: float, worker: Worker) -> None:
        self.network, self.recipe, self.box_share = network, recipe, box_share
        self.precision = resolve_precision(recipe.train.precision, worker.device)
        self.optimiser = make_optimiser(network, recipe.train)
        self.scaler = torch.amp.GradScaler(worker.device.type, enabled=self.precision == "fp16")
        self.objective: Callable[[Tensor, Tensor], Tensor] = Objective(network)
        if worker.count > 1:
            self.objective = nn.parallel.DistributedDataParallel(self.objective, gradient_as_bucket_view=True)
        if worker.compiles:
            # Compiled code belongs to the architecture, not the instance, so each fold's new network reuses it.
            torch._dynamo.config.recompile_limit = COMPILED_ARCHITECTURES
            self.objective = torch.compile(self.objective, dynamic=False)

    def __call__(self, crops: Tensor, targets: Tensor, dice: Tensor, rate: float, weight: float = 1) -> Tensor:
        """Train on a batch at `rate` times the peak rates, and return its loss times `weight`."""
        images, warp = augmented_view(crops, self.box_share, self.recipe.model.image_size, self.recipe.augment, dice)
        targets = self.network.move_targets(targets, warp)
        with torch.autocast(crops.device.type, DTYPES[self.precision], enabled=self.precision != "fp32"):
            loss = self.objective(images, targets) * weight
        for group in self.optimiser.param_groups:
            group["lr"] = group["peak_lr"] * rate
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.optimiser.zero_grad()
        return loss.detach()
