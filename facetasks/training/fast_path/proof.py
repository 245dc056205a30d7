"""Compare a fast path's loss and gradients with eager ones."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from statistics import median

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from facetasks.network import Network
from facetasks.training.device import DTYPES
from facetasks.training.step import Backward, Step, network_loss

Batch = tuple[Tensor, Tensor, Tensor]  # crops, targets and random draws
LOSS = "the loss"
NOISE_FACTOR = 1.5
SLACK = 0.02  # a share of the value, for sums in another order
SLACK_OF_16_BIT_GRADIENTS = 0.2
SMALLEST_GRADIENT = 0.05  # times the median. A smaller one, such as a bias's before a batch norm, may be all rounding
TF32_EPSILON = 2**-10
FP16_SCALE = 128.0  # keeps small gradients, and is far from overflowing


@contextmanager
def rehearsing(step: Step) -> Iterator[None]:
    """Within it each worker is on its own, and no weight is zero. Afterwards the network is as it was.

    A branch that starts at zero, as TCAM's do, passes nothing on, and so would hide whatever is wrong with it.
    """
    network = step.network
    buffers = [buffer.clone() for buffer in network.buffers()]
    weights = [parameter.detach() for parameter in network.parameters()]
    zeros = [weight == 0 for weight in weights]
    generator = torch.Generator(step.worker.device).manual_seed(0)
    for weight, is_zero in zip(weights, zeros, strict=True):
        spread = weight[0].numel() ** -0.5 if weight.ndim > 1 else 0.1
        weight.addcmul_(is_zero, torch.empty_like(weight).normal_(0, spread, generator=generator))
    with step.objective.no_sync() if isinstance(step.objective, DistributedDataParallel) else nullcontext():
        yield
    network.zero_grad()
    for weight, is_zero in zip(weights, zeros, strict=True):
        weight.masked_fill_(is_zero, 0)
    for buffer, before in zip(network.buffers(), buffers, strict=True):
        buffer.copy_(before)


@dataclass(frozen=True)
class Rehearsal:
    """One batch, on which a step's backward pass can be repeated with the same random numbers."""

    step: Step
    batch: Batch

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        scale = FP16_SCALE if self.step.precision == "fp16" else 1.0
        return *self.batch, torch.full((), scale, device=self.batch[0].device)

    def run(self, backward: Backward) -> dict[str, Tensor]:
        """The loss and each gradient, under the name that a warning would use."""
        network = self.step.network
        torch.manual_seed(0)
        network.zero_grad()
        found = {LOSS: backward(*self.inputs)}
        found |= {f"the gradient of {name}": p.grad for name, p in network.named_parameters() if p.grad is not None}
        network.zero_grad()
        return found


class Proof:
    """What the eager step gives in a rehearsal, and how far rounding may take another step from that.

    In 16 bits that is from a hundredth to nearly half of a gradient, by network and layer. So it is measured, by
    moving every pixel by about one rounding error.
    """

    def __init__(self, rehearsal: Rehearsal) -> None:
        self.rehearsal, step = rehearsal, rehearsal.step
        self._eager = rehearsal.run(step.backward)
        noise = self._distances(rehearsal.run(partial(step.backward, loss_function=self._disturbed_loss)))
        sizes = _floats({name: tensor.norm() for name, tensor in self._eager.items()})
        self._tolerances = {LOSS: NOISE_FACTOR * noise[LOSS] + SLACK * sizes.pop(LOSS)}
        slack = SLACK if step.precision == "fp32" else SLACK_OF_16_BIT_GRADIENTS
        smallest = SMALLEST_GRADIENT * median([size for size in sizes.values() if size] or [0])
        for name, size in sizes.items():
            self._tolerances[name] = NOISE_FACTOR * noise.get(name, 0) + slack * max(size, smallest)

    @property
    def is_finite(self) -> bool:
        return all(map(math.isfinite, self._tolerances.values()))

    def differences(self, backward: Backward) -> list[str]:
        """The names of the loss and the gradients that `backward` gets wrong."""
        fast = self.rehearsal.run(backward)
        too_far = [name for name, distance in self._distances(fast).items() if not distance <= self._tolerances[name]]
        return [*too_far, *sorted(fast.keys() ^ self._eager.keys())]

    def _disturbed_loss(self, network: Network, images: Tensor, targets: Tensor) -> Tensor:
        epsilon = max(torch.finfo(DTYPES[self.rehearsal.step.precision]).eps, TF32_EPSILON if images.is_cuda else 0)
        generator = torch.Generator(images.device).manual_seed(0)
        factors = torch.empty_like(images).uniform_(1 - epsilon / 2, 1 + epsilon / 2, generator=generator)
        return network_loss(network, factors.mul_(images), targets)

    def _distances(self, other: dict[str, Tensor]) -> dict[str, float]:
        return _floats({name: (other[name] - tensor).norm() for name, tensor in self._eager.items() if name in other})


def _floats(scalars: dict[str, Tensor]) -> dict[str, float]:
    return dict(zip(scalars, torch.stack(list(scalars.values())).tolist(), strict=True))
