"""A fit's state after an epoch, as one safetensors file."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from facetasks.storage import Location
from facetasks.training.loop import Training
from facetasks.versioning import dump_versioned, load_versioned

FORMAT_VERSION = 1
MOMENTS = ("exp_avg", "exp_avg_sq", "momentum")  # AdamW's two, and Muon's
log = logging.getLogger(__name__)


def host_copy(tensor: Tensor) -> Tensor:
    return tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)


def network_tensors(network: nn.Module) -> dict[str, Tensor]:
    return {name: host_copy(tensor) for name, tensor in network.state_dict().items()}


class Checkpoints:
    """Writes in the background. When epochs outrun the storage, only the newest state is written."""

    def __init__(self, file: Location) -> None:
        self.file = file
        self._writer = ThreadPoolExecutor(1)
        self._waiting: list[dict[str, Tensor]] = []

    def save(self, training: Training, notes: Any) -> None:
        """`notes` are JSON values that `restore` hands back."""
        tensors = {f"network/{name}": tensor for name, tensor in network_tensors(training.network).items()}
        for name, parameter, optimiser in _optimised(training):
            for kind, tensor in optimiser.state.get(parameter, {}).items():
                tensors[f"optimiser/{name}/{kind}"] = host_copy(tensor)
        state = {
            "epochs_done": training.epochs_done,
            "first_loss": training.first_loss,
            "scaler": training.step.scaler.state_dict(),
            "notes": notes,
        }
        tensors["state"] = torch.frombuffer(bytearray(dump_versioned(state, FORMAT_VERSION)), dtype=torch.uint8)
        self._waiting[:] = [tensors]
        self._writer.submit(self._write)

    def _write(self) -> None:
        try:
            if self._waiting:
                self.file.write(safetensors.torch.save(self._waiting.pop()))
        except Exception as error:  # a missed checkpoint costs an epoch at a crash; stopping would cost more
            log.warning("Could not write %s: %s", self.file, error)

    def read(self) -> dict[str, Tensor] | None:
        """The last checkpoint, or None if there is no whole one."""
        try:
            return safetensors.torch.load(self.file.read())
        except (FileNotFoundError, safetensors.SafetensorError):
            return None

    def close(self) -> None:
        self._writer.shutdown()

    def discard(self) -> None:
        self._waiting.clear()
        self.close()
        self.file.remove()


def restore(training: Training, tensors: dict[str, Tensor]) -> Any:
    """Put a fit back where a checkpoint left it, and return the checkpoint's notes."""
    state = load_versioned(tensors["state"].numpy().tobytes(), FORMAT_VERSION, "A checkpoint")
    training.epochs_done, training.first_loss = state["epochs_done"], state["first_loss"]
    if state["scaler"]:  # empty unless the fit ran in fp16 so far
        training.step.scaler.load_state_dict(state["scaler"])
    network = training.network
    network.load_state_dict({name: tensors[f"network/{name}"] for name in network.state_dict()})
    for name, parameter, optimiser in _optimised(training):
        # The fused optimiser reads memory in order, so its moments must be laid out as the parameter is.
        for kind in MOMENTS:
            if (saved := tensors.get(f"optimiser/{name}/{kind}")) is not None:
                optimiser.state[parameter][kind] = torch.empty_like(parameter).copy_(saved)
        if (steps := tensors.get(f"optimiser/{name}/step")) is not None:
            optimiser.state[parameter]["step"] = steps.to(parameter.device, copy=True)
    return state["notes"]


def _optimised(training: Training) -> Iterator[tuple[str, Tensor, torch.optim.Optimizer]]:
    names = {parameter: name for name, parameter in training.network.named_parameters()}
    for optimiser in training.step.optimisers:
        for group in optimiser.param_groups:
            yield from ((names[parameter], parameter, optimiser) for parameter in group["params"])
