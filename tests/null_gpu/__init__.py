"""A null GPU, on which torch's CUDA build, Inductor, CUDA graphs, NCCL and Ray all run with no card.

It shows control flow and memory. It never shows a value, and no figure from it is a speed.
"""

import ctypes
import hashlib
import os
import re
import shutil
import subprocess
import sysconfig
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent
BUILD = HERE.parents[1] / "build/null-gpu"
PACKAGES = Path(sysconfig.get_path("purelib"))
HEADERS = [PACKAGES / "nvidia/cu13/include", PACKAGES / "triton/backends/nvidia/include"]
TORCH_LIBRARIES = [PACKAGES / f"torch/lib/lib{name}.so" for name in ("torch_cuda", "c10_cuda", "torch_python")]
LEFT_REAL = re.compile(r"(cuda|nccl)Get(Error\w+|Version)|ncclGetLastError")  # these need no card


def can_be_built():
    return shutil.which("gcc") and all(path.exists() for path in [*HEADERS, *TORCH_LIBRARIES])


def is_loaded():
    return "NULL_GPU_CARDS" in os.environ


def environment(cards=(86,), megabytes=24_000, driver=13_000, log=None):
    """The variables that give a new process null GPUs.

    `cards` are their compute capabilities, and `driver` the newest CUDA that their driver knows. `log` is a file, which
    gets the process id and the card's number whenever a process first takes memory on a card.
    """
    library = _built()
    return {
        "LD_PRELOAD": str(library),
        "LD_LIBRARY_PATH": str(library.parent),
        "TRITON_LIBCUDA_PATH": str(library.parent),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(HERE / "site"), os.environ.get("PYTHONPATH")])),
        # What is tuned here must never be taken for a real card's.
        "TORCHINDUCTOR_CACHE_DIR": str(BUILD / "inductor"),
        "TRITON_CACHE_DIR": str(BUILD / "triton"),
        "NULL_GPU_CARDS": ",".join(map(str, cards)),
        "NULL_GPU_MB": str(megabytes),
        "NULL_GPU_DRIVER": str(driver),
    } | ({"NULL_GPU_LOG": str(log)} if log else {})


def count(name):
    """This process's `launches` of kernels, `replays` of CUDA graphs, or `live_graphs`."""
    return ctypes.c_long.in_dll(ctypes.CDLL(None), f"null_gpu_{name}").value


@cache
def _built():
    source = HERE / "null_gpu.c"
    version = hashlib.sha256(source.read_bytes() + Path(__file__).read_bytes()).hexdigest()[:12]
    library = BUILD / version / "libcuda.so.1"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        stubs = library.with_name("stubs.c")
        stubs.write_text("".join(f"__attribute__((weak)) int {name}() {{ return 0; }}\n" for name in _calls()))
        options = ["-O2", "-shared", "-fPIC", f"-Wl,-soname,{library.name}", *(f"-I{path}" for path in HEADERS)]
        subprocess.run(["gcc", *options, source, stubs, "-o", library], check=True)
        library.with_name("libnvidia-ml.so.1").symlink_to(library.name)
    return library


def _calls():
    """All that torch links to or looks up in NVML, and the whole driver API, in which Triton looks things up."""
    linked = subprocess.check_output(["nm", "--dynamic", "--undefined-only", *TORCH_LIBRARIES], text=True)
    names = re.findall(r" U ((?:cuda|cu|nccl)[A-Z]\w+|cublas\w+)", linked)
    names += map(bytes.decode, re.findall(rb"\0(nvml\w+)(?=\0)", TORCH_LIBRARIES[1].read_bytes()))
    header = (HEADERS[1] / "cuda.h").read_text()
    names += re.findall(r"CUDAAPI (cu\w+)", header) + re.findall(r"\bcu[A-Z]\w+_v\d", header)
    return sorted(name for name in set(names) if not LEFT_REAL.search(name))
