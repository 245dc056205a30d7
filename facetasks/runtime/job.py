"""What a worker is told besides its fit, and how much of a machine it gets."""

import math
import os
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING

from facetasks.config import ResourceSettings, RunSettings
from facetasks.errors import UserError
from facetasks.results.fits import FitStore
from facetasks.results.folder import MARKER, SweepFolder
from facetasks.search.failures import OUT_OF_MEMORY
from facetasks.search.setup import Setup
from facetasks.storage.cache import cache_root
from facetasks.storage.location import Location, without_credentials
from facetasks.versioning import __version__

if TYPE_CHECKING:
    from facetasks.training.device import CompileCache

BYTES_PER_CPU_FIT = 4 * 2**30  # about what a full-size fit takes on a CPU
MAX_CPUS_PER_GPU_WORKER = 4
LEAST_FITS_AT_ONCE = 4


@dataclass(frozen=True)
class Node:
    """What a machine has."""

    cpus: float
    gpus: float
    memory: float


@dataclass(frozen=True)
class Resources:
    """One worker's part of a node."""

    cpus: float
    gpus: float

    def workers_on(self, nodes: list[Node]) -> int:
        def fitting(have: float, need: float) -> float:
            return math.floor(have / need + 1e-6) if need else math.inf

        per_gpu = fitting(1, self.gpus)  # a fraction never spans two cards
        return int(
            sum(min(fitting(node.cpus, self.cpus), node.gpus * per_gpu if self.gpus else math.inf) for node in nodes)
        )


def fits_at_once(setup: Setup) -> int:
    """How many fits a sweep shares the cores among. Threads change a fit's rounding, so only its folds may decide."""
    return max(len(setup.folds), LEAST_FITS_AT_ONCE)


def choose_resources(resources: ResourceSettings, nodes: list[Node], most_fits: int) -> Resources:
    """Use every GPU, or else every core. Many small fits at once beat a few wide ones."""
    gpus = resources.gpus if resources.gpus is not None else float(any(node.gpus for node in nodes))
    if resources.cpus is not None:
        return Resources(resources.cpus, gpus)
    usable = [node for node in nodes if node.cpus and (node.gpus or not gpus)]
    if not usable:
        return Resources(1, gpus)
    if gpus:
        per_gpu_share = min(node.cpus * gpus / node.gpus for node in usable)
        return Resources(min(math.floor(per_gpu_share * 100) / 100, MAX_CPUS_PER_GPU_WORKER), gpus)
    smallest = min(usable, key=lambda node: node.cpus)
    wanted = math.ceil(most_fits * resources.workers / len(usable))
    room = max(min(smallest.memory / BYTES_PER_CPU_FIT, smallest.cpus) // 1, math.ceil(resources.workers / len(usable)))
    return Resources(max(1, smallest.cpus // min(wanted, room)), 0)


def require_room(resources: ResourceSettings, share: Resources, nodes: list[Node], local: bool) -> None:
    """Ray would wait for ever for what is not there."""
    if share.workers_on(nodes) >= resources.workers:
        return
    cpus, gpus = sum(node.cpus for node in nodes), sum(node.gpus for node in nodes)
    place = "this machine" if local else "the cluster"
    hint = "" if local else " If it autoscales, set resources.max_nodes, resources.node_cpus and resources.node_gpus."
    raise UserError(
        f"A fit needs resources.workers={resources.workers} x (resources.cpus={share.cpus:g}, "
        f"resources.gpus={share.gpus:g}), and {place} has {cpus:g} CPUs and {gpus:g} GPUs.{hint}"
    )


def refuse_gpu(problem: str | None, host: str) -> None:
    if problem:
        raise UserError(f"A GPU on {host} cannot be used. {problem} With resources.gpus=0, the CPU trains instead.")


@dataclass(frozen=True, kw_only=True)
class Job:
    """What all the fits of one run of a command have in common. Every worker gets a copy."""

    run: RunSettings
    store_path: str  # relative to the cache if it lies there, for each node has its own
    store_size: int  # of its images
    store_bytes: int
    version: str  # of the driver's facetasks
    fingerprint: str
    resources: Resources  # of each worker
    local: bool  # on a Ray of this machine alone
    compile_cache: "CompileCache | None" = None

    @classmethod
    def of(cls, setup: Setup, share: Resources, local: bool) -> "Job":
        path = setup.store.path
        return cls(
            run=setup.run.model_copy(update={"tracking_uri": None}),  # it may hold a password
            store_path=str(path.relative_to(cache_root()) if path.is_relative_to(cache_root()) else path),
            store_size=setup.store.manifest.size,
            store_bytes=sum(chunk.nbytes for chunk in setup.store.chunks),
            fingerprint=setup.store.manifest.fingerprint,
            version=__version__,
            resources=share,
            local=local,
        )

    @property
    def folder(self) -> SweepFolder:
        return SweepFolder.of(self.run)

    @property
    def fits(self) -> FitStore:
        return FitStore.of(self.folder.storage)

    @property
    def markers(self) -> list[Location]:
        """The driver has written at least one. A study's evaluation has no folder of its own."""
        return [self.folder.storage / name / MARKER for name in (self.run.name, self.run.study) if name]

    def require_storage_in_sight(self) -> None:
        """A node may get a fit before it has been checked. On its own disk, the results would vanish with it."""
        if not self.local and self.folder.storage.is_local and not any(file.exists() for file in self.markers):
            raise UserError(f"{os.uname().nodename} cannot see storage={self.run.storage}.")

    @property
    def may_compile(self) -> bool:
        return bool(self.resources.gpus) if self.run.resources.compile is None else self.run.resources.compile

    @property
    def keeps_compiled_code(self) -> bool:
        """From fit to fit. Ray Train starts new processes for each, which read what was compiled from the disk."""
        return self.may_compile and not self.uses_ray_train

    @property
    def uses_ray_train(self) -> bool:
        return bool(self.run.resources.ray_train) or self.run.resources.workers > 1


def describe_failure(error: BaseException) -> str:
    text, torch = without_credentials(str(error).strip())[:600], sys.modules.get("torch")
    on_gpu = torch and isinstance(error, torch.OutOfMemoryError)
    if on_gpu or isinstance(error, MemoryError) or "can't allocate memory" in text:
        return OUT_OF_MEMORY
    return text if isinstance(error, UserError) else f"{type(error).__name__}: {text}"


def last_line(error: BaseException) -> str:
    """Ray's errors hold a whole traceback, which ends in the cause."""
    return without_credentials(str(error).strip().splitlines()[-1][:300])
