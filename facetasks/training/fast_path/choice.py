"""Speed up a fit with `torch.compile` and a CUDA graph, where they save time and match the eager step."""

import re
import time
from functools import partial
from subprocess import CalledProcessError

import torch

from facetasks.catalog import runs_own_code
from facetasks.config import architecture_of, flatten
from facetasks.models.torch_private import compiler_error_cause
from facetasks.training.fast_path.compiling import compiled_loss, compiling_pays, sharing_compiled_code
from facetasks.training.fast_path.cuda_graph import CudaGraph, has_room_for_graph
from facetasks.training.fast_path.proof import LOSS, Batch, Proof, Rehearsal, rehearsing
from facetasks.training.step import Backward, LossFunction, Step
from facetasks.versioning import digest

COMPILED, CUDA_GRAPH = "torch.compile", "CUDA graphs"
PROOF_BATCHES = 3  # rounding can flip the sign of an L1 loss's term in one batch. A fault shows in them all
TIMED_PASSES = 3

# All that a process keeps from fit to fit, by architecture. Neither holds a tensor.
_compiled: dict[str, LossFunction] = {}
_given_up: set[tuple[str, str]] = set()


class Unproven(Exception):
    """A fast path's result is not the eager one."""


class FastPath:
    """Chooses a fit's speed-ups. `parts` lists those in use, and `warnings` says why any was given up."""

    def __init__(self, step: Step, data: str) -> None:
        """`data` tells stores apart, since their labels shape the network."""
        self._step = step
        self._architecture = digest(architecture_of(flatten(step.recipe)), data, step.precision, step.worker.count)
        self.parts: list[str] = []
        self.warnings: list[str] = []
        self.compile_seconds = 0.0

    @property
    def is_wanted(self) -> bool:
        worker = self._step.worker
        return worker.device.type == "cuda" if worker.compile is None else worker.compile

    def choose(self, batches: list[Batch], steps_to_come: float) -> None:
        """Rehearse on `batches`, and leave the network as it was. It uses up random numbers."""
        with rehearsing(self._step):
            proof = Proof(Rehearsal(self._step, batches[0]))  # an error of the eager step is the fit's own
            if proof.is_finite:
                self._choose(proof, batches[1:], steps_to_come)
            else:
                self.warnings.append("A fit trains eagerly: its first gradients are not finite, and prove nothing.")
        gathered = self._step.worker.gather(self.warnings)
        self.warnings = list(dict.fromkeys(warning for theirs in gathered for warning in theirs))

    def _choose(self, proof: Proof, more_batches: list[Batch], steps_to_come: float) -> None:
        step, worker = self._step, self._step.worker
        # A graph would freeze whatever a user's own network decides in Python.
        can_capture = worker.device.type == "cuda" and worker.count == 1 and not runs_own_code(step.recipe)
        graph = [CUDA_GRAPH] if can_capture and has_room_for_graph() else []
        if not (worker.compile or self._architecture in _compiled):
            self._take(proof, more_batches, graph)
            seconds_to_come = steps_to_come * _seconds_per_pass(proof.rehearsal, step.fast_backward or step.backward)
            if (COMPILED, self._architecture) in _given_up or not compiling_pays(seconds_to_come):
                return
        self._take(proof, more_batches, [COMPILED, *graph])

    def _take(self, proof: Proof, more_batches: list[Batch], parts: list[str]) -> None:
        """Add each part in turn, so that a failure is put down to the right one."""
        step = self._step
        self.parts, step.fast_backward = [], None
        for part in parts:
            if (part, self._architecture) in _given_up:
                continue
            try:
                step.fast_backward = self._proven(part, proof, more_batches)
                self.parts.append(part)
            except Exception as error:  # a compiler can raise anything
                if not isinstance(error, torch.OutOfMemoryError):  # the next fit may have more memory
                    _given_up.add((part, self._architecture))
                self.warnings.append(f"Training goes on without {part}, and may be slower: {_cause(error)}")

    def _proven(self, part: str, proof: Proof, more_batches: list[Batch]) -> Backward:
        step = self._step
        if part == CUDA_GRAPH:
            graph = CudaGraph(step.fast_backward or step.backward, step.network, proof.rehearsal.inputs)
            return _required_to_agree(graph, proof, more_batches)
        if loss_function := _compiled.get(self._architecture):
            return _required_to_agree(partial(step.backward, loss_function=loss_function), proof, more_batches)
        start, loss_function = time.monotonic(), compiled_loss()
        with sharing_compiled_code(step.worker, self._architecture):
            backward = _required_to_agree(partial(step.backward, loss_function=loss_function), proof, more_batches)
        _compiled[self._architecture], self.compile_seconds = loss_function, time.monotonic() - start
        return backward


def _required_to_agree(backward: Backward, proof: Proof, more_batches: list[Batch]) -> Backward:
    differences = proof.differences(backward)
    for batch in more_batches:
        again = Proof(Rehearsal(proof.rehearsal.step, batch)).differences(backward) if differences else []
        differences = [name for name in differences if name in again]
    if differences:
        raise Unproven(f"{differences[0]} is not what eager PyTorch gives.")
    return backward


def _cause(error: Exception) -> str:
    if isinstance(error, Unproven):
        return str(error)
    if isinstance(error, torch.OutOfMemoryError):
        return "it ran out of memory."
    inner = compiler_error_cause(error)
    first_line = str(inner).strip().partition("\n")[0][:200]
    # These errors are worded differently on each worker. One message for all is shown only once.
    if isinstance(inner, CalledProcessError) or re.search(r"C(\+\+)? compile", first_line):
        return "it needs a working C compiler and Python's headers on every node."
    return f"{type(inner).__name__}: {first_line}"


def _seconds_per_pass(rehearsal: Rehearsal, backward: Backward) -> float:
    start = time.perf_counter()
    for _ in range(TIMED_PASSES):
        rehearsal.run(backward)[LOSS].item()  # waits for the device
    return (time.perf_counter() - start) / TIMED_PASSES
