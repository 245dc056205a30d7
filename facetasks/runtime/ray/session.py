"""Start a Ray that stays on loopback, or attach to the cluster that the user named."""

import logging
import math
import os
import secrets
import signal
import site
import socket
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import Any

from facetasks.config import ResourceSettings, RunSettings
from facetasks.container import memory_limit
from facetasks.data.threads import cores
from facetasks.errors import UserError
from facetasks.runtime.job import Node, choose_resources, require_room
from facetasks.runtime.ray.cluster import Cluster
from facetasks.runtime.ray.private import (
    BOOTSTRAP_CONFIG,
    Blackboard,
    forget_token,
    init_on_loopback,
    is_in_uploaded_folder,
)
from facetasks.storage.cache import home
from facetasks.storage.location import Location, wrap_io_errors
from facetasks.storage.outages import directly
from facetasks.storage.temporary import private_folder

LOOPBACK_INTERFACE = "lo0" if sys.platform == "darwin" else "lo"
# Ray reads some of these when it is imported, so nothing imports Ray before `ray_session` has set them.
STAY_LOCAL = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # else 127.0.0.1 is rewritten to the LAN address
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    "RAY_GRAFANA_HOST": "DISABLED",
    "RAY_AUTH_MODE": "token",
    "RAY_worker_niceness": "0",  # at Ray's 15, any busy process starves one thread of a fit, and so all of them
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # one process fewer to start, for this node is never drained
    "RAY_prestart_worker_first_driver": "0",  # they would lack our environment, and so never get a fit
    "GLOO_SOCKET_IFNAME": LOOPBACK_INTERFACE,
    "NCCL_SOCKET_IFNAME": LOOPBACK_INTERFACE,
}
DRIVER_DEFAULTS = {
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_AIR_NEW_OUTPUT": "0",  # it prints a banner even when told to be silent
    "RAY_TRAIN_ENABLE_PRINT_PATCH": "0",  # it would put each line into a fit's log twice
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.25",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",  # the records are the state; Tune's own is never restored
    "TUNE_MAX_PENDING_TRIALS_PG": "10000",  # the driver itself holds fits to the slots
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    "TUNE_WARN_THRESHOLD_S": "1000000",
}
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Session:
    """A running Ray: one that facetasks started on this machine (`local`), or the user's cluster."""

    local: bool
    folder: Path  # on this machine, for as long as the session lasts
    scratch: Location  # for Ray Train's files; every node can reach it
    id: str = field(default_factory=lambda: secrets.token_hex(4))
    cluster: Cluster = field(default_factory=Cluster)
    # Asking a node costs a process that loads torch, so a study's steps ask only once.
    nodes_with_usable_gpus: set[str] = field(default_factory=set)
    auto_precisions: dict[bool, str] = field(default_factory=dict)  # by whether it is on GPUs

    @cached_property
    def compile_cache(self) -> Any:
        from facetasks.runtime.ray.compile_cache import RayCompileCache

        return RayCompileCache()

    def possible_nodes(self, resources: ResourceSettings) -> list[Node]:
        """The nodes at the cluster's largest. Ray does not tell a job its autoscaler's limits, so the settings do."""
        return self.cluster.sizes() if self.local or not resources.max_nodes else described_nodes(resources)


def described_nodes(resources: ResourceSettings) -> list[Node]:
    return [Node(resources.node_cpus, resources.node_gpus, math.inf)] * (resources.max_nodes or 0)


def named_cluster() -> str | None:
    """RAY_ADDRESS, which `ray job submit` sets too. A Ray that merely runs on this machine is never joined."""
    address = os.environ.get("RAY_ADDRESS", "")
    return None if address in ("", "local") else address


def this_machine(count_gpus: bool) -> Node:
    """Counting GPUs loads torch."""
    gpus = import_module("torch").cuda.device_count() if count_gpus else 0
    return Node(cores(), gpus, min(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), memory_limit()))


def check_this_machine(run: RunSettings) -> None:
    """Refuse a run that cannot work from here, before any time goes into data or Ray."""
    if in_job_folder(run.storage) or in_job_folder(run.tracking_uri or ""):
        raise UserError(
            "The results would go to this job's uploaded folder, which Ray deletes. "
            "Set storage (and an SQLite tracking_uri) to s3://... or to a full path that every node mounts."
        )
    if named_cluster() or _already_started():
        return
    nodes = [this_machine(count_gpus=bool(run.resources.gpus))]
    require_room(run.resources, choose_resources(run.resources, nodes, 1), nodes, local=True)


def in_job_folder(place: str) -> bool:
    """Whether a path, or an SQLite URI, lies in what `ray job submit --working-dir` uploaded."""
    path = place.removeprefix("sqlite:///")
    return bool(path) and "://" not in path and is_in_uploaded_folder(Path(path))


@contextmanager
def ray_session(run: RunSettings) -> Iterator[Session]:
    """It leaves no file, and the caller's environment as it was."""
    address, borrowed = named_cluster(), _already_started()
    local = not (address or borrowed)
    variables = {name: os.environ.get(name, value) for name, value in DRIVER_DEFAULTS.items()}
    on_sigterm, is_main = signal.getsignal(signal.SIGTERM), threading.current_thread() is threading.main_thread()
    with _environment(variables | (STAY_LOCAL if local else {})), private_folder() as folder, ExitStack() as stack:
        import ray

        shared = Location(run.storage) / run.name / f".ray-{secrets.token_hex(4)}"
        session = Session(local, folder, Location(str(folder)) if local else shared)
        if is_main and on_sigterm is not None:
            stack.callback(signal.signal, signal.SIGTERM, on_sigterm)
        stack.callback(forget_token if local else partial(_tidy_up, shared))
        if not borrowed:
            stack.callback(ray.shutdown, wait_for_processes=True)
            _start_local(folder) if local else _attach(str(address))
        if is_main:  # `ray job stop` and schedulers send SIGTERM: wind down as for Ctrl-C
            signal.signal(signal.SIGTERM, signal.default_int_handler)
        if not local:
            stack.callback(Blackboard(session.id).clear)
        yield session


def _tidy_up(scratch: Location) -> None:
    with suppress(UserError), wrap_io_errors(scratch), directly():  # else `facetasks clean` does
        scratch.remove()


def _already_started() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    """Afterwards these variables are as before, and so are those that Ray sets itself."""
    before = dict(os.environ)
    os.environ.update(values)
    try:
        yield
    finally:
        for name in {*values, *(name for name in os.environ if name.startswith(("RAY_", "TUNE_", "PYTHONBREAKPOINT")))}:
            os.environ.pop(name, None)
            os.environ.update({name: before[name]} if name in before else {})


def _start_local(folder: Path) -> None:
    if "RAY_AUTH_TOKEN_PATH" not in os.environ:
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    (folder / BOOTSTRAP_CONFIG).write_text("{}")  # in such a HOME, a head does not ask cloud metadata addresses
    own_home = {"HOME": str(home())}  # workers need it for weights, the cache and credentials
    machine = this_machine(count_gpus=False)
    with _environment({"HOME": str(folder), "PYTHONUSERBASE": site.getuserbase()}):
        init_on_loopback(
            folder,
            machine.memory,
            num_cpus=int(machine.cpus),
            runtime_env={"env_vars": own_home},
            include_dashboard=False,
            object_store_memory=2**28,  # fits read their own data; only orders and reports pass through
            log_to_driver=False,
            logging_level=logging.ERROR,
        )


def _attach(address: str) -> None:
    import ray

    if "://" in address and not address.startswith("http"):
        raise UserError(f"RAY_ADDRESS={address}: run facetasks on the cluster, with `ray job submit`.")
    try:
        if address != "auto" and "://" not in address:  # Ray itself would retry for minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise UserError(f"Cannot attach to the Ray cluster at RAY_ADDRESS={address}: {error}") from error
