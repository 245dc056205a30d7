"""Start a Ray that stays on loopback, or attach to the cluster that the user named."""

import logging
import math
import os
import secrets
import signal
import site
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from facetasks.config import ResourceSettings, RunSettings
from facetasks.data.threads import cores
from facetasks.errors import UserError
from facetasks.runtime.job import Node, choose_resources, require_room
from facetasks.runtime.ray.private import BOOTSTRAP_CONFIG, init_on_loopback, is_in_uploaded_folder
from facetasks.storage.location import Location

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
    scratch: Location  # for Ray's own files; every node can reach it
    # Asking a node costs a process that loads torch, so a study's steps ask only once.
    nodes_with_usable_gpus: set[str] = field(default_factory=set)
    auto_precisions: dict[bool, str] = field(default_factory=dict)  # by whether it is on GPUs

    @cached_property
    def compile_cache(self) -> Any:
        from facetasks.runtime.ray.compile_cache import RayCompileCache

        return RayCompileCache()

    def nodes(self) -> list[Node]:
        import ray

        alive = (node["Resources"] for node in ray.nodes() if node["Alive"])
        return [_node(resources) for resources in alive]

    def possible_nodes(self, resources: ResourceSettings) -> list[Node]:
        """The nodes at the cluster's largest. Ray does not tell a job its autoscaler's limits, so the settings do."""
        if self.local or not resources.max_nodes:
            return self.nodes()
        return [Node(resources.node_cpus, resources.node_gpus, math.inf)] * resources.max_nodes


def _node(resources: Any) -> Node:
    memory = resources.get("memory", 0) + resources.get("object_store_memory", 0)
    return Node(resources.get("CPU", 0), resources.get("GPU", 0), memory)


def ray_storage(scratch: Location) -> dict[str, Any]:
    """Arguments for a RunConfig. Given a bare s3:// URL, pyarrow would ask AWS for its region."""
    if scratch.is_local:
        return {"storage_path": scratch.url}
    from pyarrow.fs import FSSpecHandler, PyFileSystem

    filesystem = PyFileSystem(FSSpecHandler(scratch.filesystem))
    return {"storage_path": scratch.url.removeprefix("s3://"), "storage_filesystem": filesystem}


def named_cluster() -> str | None:
    """RAY_ADDRESS, which `ray job submit` sets too. A Ray that merely runs on this machine is never joined."""
    address = os.environ.get("RAY_ADDRESS", "")
    return None if address in ("", "local") else address


def this_machine(count_gpus: bool) -> Node:
    """Counting GPUs loads torch."""
    gpus = import_module("torch").cuda.device_count() if count_gpus else 0
    return Node(cores(), gpus, os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))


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
    for name, value in DRIVER_DEFAULTS.items():
        os.environ.setdefault(name, value)
    address, borrowed = named_cluster(), _already_started()
    local = not (address or borrowed)
    if local:
        os.environ.update(STAY_LOCAL)
    import ray

    with tempfile.TemporaryDirectory(prefix="facetasks-", ignore_cleanup_errors=True) as private:
        shared = Location(run.storage) / run.name / f".ray-{secrets.token_hex(4)}"
        session = Session(local, Location(private) if local else shared)
        on_sigterm, is_main = signal.getsignal(signal.SIGTERM), threading.current_thread() is threading.main_thread()
        try:
            if local:
                _start_local(Path(private))
            elif not borrowed:
                _attach(str(address))
            if is_main:  # `ray job stop` and schedulers send SIGTERM: wind down as for Ctrl-C
                signal.signal(signal.SIGTERM, signal.default_int_handler)
            yield session
        finally:
            if not borrowed:
                ray.shutdown()
            if not local:
                shared.remove()
            if is_main and on_sigterm is not None:
                signal.signal(signal.SIGTERM, on_sigterm)


def _already_started() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


@contextmanager
def private_home(folder: Path) -> Iterator[None]:
    """For starting Ray's daemons: a HOME in which a head does not ask cloud metadata addresses."""
    (folder / BOOTSTRAP_CONFIG).write_text("{}")
    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())
    home = os.environ.get("HOME", str(Path.home()))
    os.environ["HOME"] = str(folder)
    try:
        yield
    finally:
        os.environ["HOME"] = home


def _start_local(private: Path) -> None:
    if "RAY_AUTH_TOKEN_PATH" not in os.environ:
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    own_home = {"HOME": str(Path.home())}  # workers need it for weights, the cache and credentials
    with private_home(private):
        init_on_loopback(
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
