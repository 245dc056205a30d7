"""Where a worker trains, and in what precision."""

from dataclasses import dataclass

import torch

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True, kw_only=True)
class Worker:
    """One of the processes of a fit. With several, torch's process group is already started."""

    device: torch.device
    rank: int = 0
    count: int = 1
    compile: bool | None = None  # None: on CUDA only. On a CPU, compiling costs more than it saves

    @property
    def compiles(self) -> bool:
        return self.device.type == "cuda" if self.compile is None else self.compile


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def resolve_precision(precision: str, device: torch.device) -> str:
    """`auto` is bf16 where the hardware has it, and else fp16 on a GPU and fp32 on a CPU."""
    if precision != "auto":
        return precision
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
