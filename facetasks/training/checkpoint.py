"""A fit's state after an epoch, as one safetensors file."""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from facetasks.storage.location import Location
from facetasks.training.loop import Training
from facetasks.versioning import dump_versioned, load_versioned

FORMAT_VERSION = 1
MOMENTS = ("exp_avg", "exp_avg_sq", "momentum")  # AdamW's two, and Muon's
WORK_PER_CHECKPOINT = 20  # seconds of training for each that a checkpoint takes
LONGEST_GAP_SECONDS = 300
ASSUMED_BYTES_PER_SECOND = 200e6  # until a write turns out slower
log = logging.getLogger(__name__)
_writer = ThreadPoolExecutor(1)  # one for the process, since a write may outlast its fit


def host_copy(tensor: Tensor) -> Tensor:
    return tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)


def network_tensors(network: nn.Module) -> dict[str, Tensor]:
    return {name: host_copy(tensor) for name, tensor in network.state_dict().items()}


class Checkpoints:
    """A fit's checkpoint file. It is written in the background, and only as often as is cheap beside the training."""

    def __init__(self, file: Location, clock: Callable[[], float] = time.monotonic) -> None:
        self.file, self._clock = file, clock
        self._saved_at, self._save_seconds = clock(), 0.0
        self._writing: Future[None] | None = None

    def is_due(self, training: Training, seconds_left: float) -> bool:
        """Not while the last is being written, nor when the fit would be over before this one is."""
        size = 3 * sum(parameter.nbytes for parameter in training.network.parameters())  # with two moments
        cost = max(self._save_seconds, size / ASSUMED_BYTES_PER_SECOND)
        waited = self._clock() - self._saved_at >= min(WORK_PER_CHECKPOINT * cost, LONGEST_GAP_SECONDS)
        return waited and seconds_left > cost and not self._is_writing

    @property
    def _is_writing(self) -> bool:
        return self._writing is not None and not self._writing.done()

    def save(self, training: Training, notes: Any) -> None:
        """`notes` are JSON values that `notes_of` hands back."""
        self._saved_at = self._clock()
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
        self._writing = _writer.submit(self._write, tensors)

    def _write(self, tensors: dict[str, Tensor]) -> None:
        try:
            self.file.write(safetensors.torch.save(tensors))
        except Exception as error:  # a missed checkpoint costs a little at a crash; stopping would cost more
            log.warning("Could not write %s: %s", self.file, error)
        self._save_seconds = self._clock() - self._saved_at

    def read(self) -> dict[str, Tensor] | None:
        """The last checkpoint, or None if there is no whole one."""
        try:
            return safetensors.torch.load(self.file.read())
        except (FileNotFoundError, safetensors.SafetensorError):
            return None

    def discard(self) -> None:
        """It does not wait for a write that is under way."""
        if self._is_writing:
            _writer.submit(self.file.remove)
        else:
            self.file.remove()


def finish_writing() -> None:
    """Wait for all that this process has begun to write or remove."""
    _writer.submit(lambda: None).result()


def notes_of(tensors: dict[str, Tensor]) -> Any:
    return _state(tensors)["notes"]


def _state(tensors: dict[str, Tensor]) -> dict[str, Any]:
    return load_versioned(tensors["state"].numpy().tobytes(), FORMAT_VERSION, "A checkpoint")


def restore(training: Training, tensors: dict[str, Tensor]) -> None:
    """Put a fit back where a checkpoint left it."""
    state = _state(tensors)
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


def _optimised(training: Training) -> Iterator[tuple[str, Tensor, torch.optim.Optimizer]]:
    names = {parameter: name for name, parameter in training.network.named_parameters()}
    for optimiser in training.step.optimisers:
        for group in optimiser.param_groups:
            yield from ((names[parameter], parameter, optimiser) for parameter in group["params"])
