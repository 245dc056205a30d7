"""Where a worker trains, and in what precision."""

from dataclasses import dataclass
from typing import Any, Protocol

import torch
import torch.distributed as dist

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


class CompileCache(Protocol):
    """Compiled code that workers on different machines hand to each other."""

    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, artifacts: bytes) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Worker:
    """One of the processes of a fit. With several, torch's process group is already started."""

    device: torch.device
    rank: int = 0
    count: int = 1
    compile: bool | None = None  # None: on CUDA, where it pays. On a CPU, compiling costs more than it saves
    later_fits: float = 0  # of the same architecture, that this process can expect after this one
    compile_cache: CompileCache | None = None

    def gather[T](self, value: T) -> list[T]:
        """Every worker's value, by rank. They must all call it."""
        if self.count == 1:
            return [value]
        values: list[Any] = [None] * self.count
        dist.all_gather_object(values, value)
        return values


def resolve_precision(precision: str, worker: Worker) -> str:
    """`auto` is bf16 if every worker's hardware has it, and else fp16 on a GPU and fp32 on a CPU.

    Workers must agree: fp16's gradients are scaled, and could not be averaged with the others.
    """
    if precision != "auto":
        return precision
    if worker.device.type == "cuda":
        return "bf16" if all(worker.gather(torch.cuda.is_bf16_supported(including_emulation=False))) else "fp16"
    return "bf16" if all(worker.gather(torch.cpu.get_capabilities().get("avx512_bf16", False))) else "fp32"


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
