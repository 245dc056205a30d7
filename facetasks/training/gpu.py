"""Whether this torch can use a machine's GPUs, and how it must be set for them."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch

OTHER_BUILD = "install a build of torch and torchvision for {} (pytorch.org lists them)"
log = logging.getLogger(__name__)


def gpu_problem(every_card: bool = False) -> str | None:
    """Why the current GPU, or any of them, cannot be used, with the way out. It takes no GPU memory."""
    name, cuda = f"torch {torch.__version__}", torch.version.cuda
    if not torch.backends.cuda.is_built():
        return f"{name} was built without CUDA. To use the GPU, {OTHER_BUILD.format('CUDA')}."
    with warnings.catch_warnings(action="ignore"):  # torch's own say the same, at length
        try:
            torch.cuda.init()
        except RuntimeError as error:
            return (
                f"{name} cannot start CUDA: {str(error).strip().partition('. ')[0]}. It needs a driver for CUDA "
                f"{cuda}, and nvidia-smi shows this one's. Update the driver, or {OTHER_BUILD.format('its CUDA')}."
            )
    if not cuda:  # ROCm names its architectures otherwise
        return None
    for index in range(torch.cuda.device_count()) if every_card else [torch.cuda.current_device()]:
        major, minor = torch.cuda.get_device_capability(index)
        if not has_kernels(torch.cuda.get_arch_list(), major, minor):
            return (
                f"{torch.cuda.get_device_name(index)} is an sm_{major}{minor} card, and {name} has kernels only for "
                f"{', '.join(torch.cuda.get_arch_list())}. Hide it with CUDA_VISIBLE_DEVICES, or "
                f"{OTHER_BUILD.format('it')}."
            )
    return None


def has_kernels(architectures: list[str], major: int, minor: int) -> bool:
    """Machine code (sm) runs on the later cards of its own generation, and PTX (compute) on all later ones."""
    for kind, built_major, built_minor in re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(architectures)):
        if (int(built_major), int(built_minor)) <= (major, minor) and (kind == "compute" or int(built_major) == major):
            return True
    return False


def default_device() -> torch.device:
    """The GPU if there is one that works, and else the CPU."""
    if not torch.cuda.device_count():
        return torch.device("cpu")
    if problem := gpu_problem():
        log.warning("Using the CPU. %s", problem)
        return torch.device("cpu")
    return torch.device("cuda")


@cache
def need_no_compiler() -> None:
    """Even uncompiled, torch hands the attention of one token to Triton, which fails without a C compiler."""
    if overrides := getattr(torch.backends, "python_native", None):
        overrides.triton.enabled = False


@contextmanager
def true_fp32() -> Iterator[None]:
    """By default cuDNN rounds fp32 to the 10 bits of TF32, and a user's program may have asked the same of cuBLAS."""
    cudnn: Any = torch.backends.cudnn
    operations = cudnn.conv, cudnn.rnn, torch.backends.cuda.matmul
    before = [operation.fp32_precision for operation in operations]

    def set_precisions(precisions: list[str]) -> None:
        cudnn.allow_tf32 = precisions[0] == "tf32"  # the older switch raises when it is read and disagrees
        for operation, precision in zip(operations, precisions, strict=True):
            operation.fp32_precision = precision

    set_precisions(["ieee"] * len(operations))
    try:
        yield
    finally:
        set_precisions(before)
