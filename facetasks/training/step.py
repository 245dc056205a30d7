"""One training step. It never makes the host wait for the device."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from facetasks.config import AugmentSettings, Recipe
from facetasks.data.augment import augmented_view
from facetasks.network import Network
from facetasks.training.device import DTYPES, Worker, resolve_precision
from facetasks.training.optimiser import make_optimisers

COMPILED_ARCHITECTURES = 256  # torch keeps 8 by default, and then silently stops compiling


class Objective(nn.Module):
    """Network and loss as one module, so that they compile to one graph."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor, targets: Tensor) -> Tensor:
        return self.network.loss(self.network(images), targets)


def augmented_batch(
    network: Network, crops: Tensor, targets: Tensor, box_share: float, size: int, how: AugmentSettings, dice: Tensor
) -> tuple[Tensor, Tensor]:
    images, warp = augmented_view(crops, box_share, size, how, dice)
    return images, network.move_targets(targets, warp)


class Step:
    def __init__(self, network: Network, recipe: Recipe, box_share: float, worker: Worker) -> None:
        self.network, self.recipe, self.box_share = network, recipe, box_share
        self.precision = resolve_precision(recipe.train.precision, worker.device)
        self.optimisers = make_optimisers(network, recipe.train, self.precision)
        self.scaler = torch.amp.GradScaler(worker.device.type, enabled=self.precision == "fp16")
        self.augmented: Callable[..., tuple[Tensor, Tensor]] = augmented_batch
        self.objective: Callable[[Tensor, Tensor], Tensor] = Objective(network)
        if worker.count > 1:
            self.objective = nn.parallel.DistributedDataParallel(self.objective, gradient_as_bucket_view=True)
        # Launching a small network's kernels takes longer than running them. Several workers split the graph.
        self.cuda_graphs = worker.compiles and worker.device.type == "cuda" and worker.count == 1
        if worker.compiles:
            # Compiled code belongs to the architecture, not the instance, so each fold's new network reuses it.
            # Augmentation is a graph apart, so that searching it does not compile the network again.
            torch._dynamo.config.recompile_limit = COMPILED_ARCHITECTURES
            self.augmented = torch.compile(augmented_batch, dynamic=False)
            mode = "reduce-overhead" if self.cuda_graphs else None
            self.objective = torch.compile(self.objective, dynamic=False, mode=mode)

    def __call__(self, crops: Tensor, targets: Tensor, dice: Tensor, rate: float, weight: float = 1) -> Tensor:
        """Train on a batch at `rate` times the peak rates, and return its loss times `weight`."""
        if self.cuda_graphs:
            torch.compiler.cudagraph_mark_step_begin()
        size, how = self.recipe.model.image_size, self.recipe.augment
        images, targets = self.augmented(self.network, crops, targets, self.box_share, size, how, dice)
        with torch.autocast(crops.device.type, DTYPES[self.precision], enabled=self.precision != "fp32"):
            loss = self.objective(images, targets) * weight  # a new tensor: a CUDA graph overwrites its own
        self.scaler.scale(loss).backward()
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = group["peak_lr"] * rate
            self.scaler.step(optimiser)
            optimiser.zero_grad()
        self.scaler.update()
        return loss.detach()
