"""The checks that run on a node. Each raises `UserError`, with the remedy."""

import math
import os
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from facetasks.errors import UserError
from facetasks.report.names import size
from facetasks.results.records import Record
from facetasks.runtime.job import Job, describe_failure, refuse_gpu
from facetasks.storage.cache import cache_root, wrap_cache_errors
from facetasks.storage.location import Location, wrap_io_errors
from facetasks.storage.outages import wait_out_outages
from facetasks.versioning import __version__

Problems = dict[str, str]  # by the check's name
BASIC = ("version", "paths", "storage", "disk")
LEAST_ROOM = 100 * 10**6  # bytes, beyond what is known to be needed


def problems_of(checks: Mapping[str, Callable[[], object]]) -> Problems:
    found = {}
    for name, check in checks.items():
        try:
            check()
        except Exception as error:
            found[name] = describe_failure(error)
    return found


def problems_on_joining(job: Job, is_drivers: bool, asks_gpus: bool, is_under_way: bool) -> tuple[list[str], Problems]:
    """The cheap checks, as `all_problems` gives them. A bucket that goes away during a sweep is not a node's fault."""
    names, found = (["GPU"], problems_of({"GPU": _check_gpus})) if asks_gpus else ([], {})
    if is_drivers:
        return names, found
    with wait_out_outages() if is_under_way else nullcontext():
        return [*names, *BASIC], found | _basic_problems(job, job.markers)


def all_problems(job: Job, marker: Location, fits: list[Record], trains: bool) -> tuple[list[str], Problems]:
    """The names of the checks that were made, and what they found. `fits` has one for each set of starting weights."""
    names, found = list(BASIC), _basic_problems(job, [marker])
    if not trains or "version" in found:
        return names, found
    from facetasks.runtime.fit import open_store, weights_of

    checks: dict[str, Callable[[], object]] = {"GPU": _check_each_gpu_computes} if job.resources.gpus else {}
    if job.may_compile:
        checks["compiler"] = partial(_check_compiler, bool(job.resources.gpus))
    if not found.keys() & {"paths", "disk"}:
        checks["data"] = partial(open_store, job, fits[0].settings["task"])
    checks["weights"] = lambda: [weights_of(fit) for fit in fits]
    found |= problems_of(checks)
    if "data" in checks and not found.keys() & {"GPU", "data", "weights"}:
        checks["step"] = partial(_take_a_step, job, fits[0])
        found |= problems_of({"step": checks["step"]})
    return [*names, *checks], found


def _basic_problems(job: Job, markers: list[Location]) -> Problems:
    found = problems_of({"version": partial(_check_version, job), "paths": partial(_check_paths, job, markers)})
    if "paths" not in found:  # else it would make a storage of its own
        found |= problems_of({"storage": partial(check_storage, job.fits.root)})
    return found | problems_of({"disk": partial(_check_room, job)})


def _check_version(job: Job) -> None:
    if job.version != __version__:
        raise UserError(f"It has facetasks {__version__}, and the driver {job.version}. Install the same on all nodes.")


def _check_paths(job: Job, markers: list[Location]) -> None:
    """Results on a node's own disk would scatter, and vanish with the nodes."""
    signs = {f"storage={job.run.storage}": [file.url for file in markers], f"data={job.run.data}": [str(job.run.data)]}
    for setting, paths in signs.items():
        if all(Path(path).is_absolute() and not Path(path).exists() for path in paths):
            raise UserError(
                f"{setting} is on the driver's own disk: the node {os.uname().nodename} "
                "cannot see it. Use s3://, or a folder that every node mounts."
            )


def check_storage(root: Location) -> None:
    with wrap_io_errors(root):
        root.try_writing()


def _check_room(job: Job) -> None:
    if not (cache_root() / job.store_path).exists():
        with wrap_cache_errors():
            cache_root().mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=cache_root()):
                require_disk_room(cache_root(), job.store_bytes, "set FACETASKS_CACHE to a larger disk")
    require_disk_room(Path(tempfile.gettempdir()), 0, "set TMPDIR to a larger disk")


def require_disk_room(folder: Path, needed: int, remedy: str) -> None:
    if (free := shutil.disk_usage(folder).free) < needed + LEAST_ROOM:
        raise UserError(
            f"{folder} has {size(free)} free, and needs {size(needed + LEAST_ROOM)}. Make room, or {remedy}."
        )


def gpu_problem_here() -> str | None:
    """Ray counts every card that the driver knows, whether or not torch can use it."""
    from facetasks.training.gpu import gpu_problem

    return gpu_problem(every_card=True)


def _check_gpus() -> None:
    refuse_gpu(gpu_problem_here(), os.uname().nodename)


def _check_each_gpu_computes() -> None:
    import torch

    _check_gpus()
    for index in range(torch.cuda.device_count()):
        try:
            torch.ones(64, device=f"cuda:{index}").sum().item()
        except RuntimeError as error:
            cause = str(error).strip().partition("\n")[0]
            raise UserError(
                f"GPU {index} fails: {cause} Restart the node, or hide it with CUDA_VISIBLE_DEVICES."
            ) from error


def _check_compiler(on_gpu: bool) -> None:
    """Triton builds its launchers with a C compiler, and torch a CPU's kernels with a C++ one."""
    variable, names, language = ("CC", ["gcc", "clang"], "c") if on_gpu else ("CXX", ["g++", "clang++"], "c++")
    remedy = "Install one with Python's headers (build-essential and python3-dev), or set resources.compile=false."
    compiler = os.environ.get(variable) or next(filter(shutil.which, names), names[0])
    command = [compiler, f"-I{sysconfig.get_path('include')}", "-fsyntax-only", "-x", language, "-"]
    try:
        subprocess.run(command, input=b"#include <Python.h>", capture_output=True, check=True, timeout=60)
    except (OSError, subprocess.SubprocessError) as error:
        raise UserError(f"There is no working {language.upper()} compiler: {compiler} fails. {remedy}") from error


def _take_a_step(job: Job, fit: Record) -> None:
    from facetasks.runtime.fit import start_one_workers_part, take_resources

    try:
        training = start_one_workers_part(job, fit, replace(take_resources(job), compile=False))
        loss = next(training.steps()).item()
    except Exception as error:
        raise UserError(
            f"{describe_failure(error)} `facetasks fit` runs it on this node, with the traceback."
        ) from error
    if not math.isfinite(loss):
        raise UserError(f"The first loss is {loss}. Try train.precision=fp32, and look at the labels.")
