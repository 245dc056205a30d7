"""Every use of Ray's private or undocumented parts, each with what it buys.

tests/runtime/test_ray_private.py guards them. Ray is imported late, because `ray_session` first sets its environment.
"""

import shutil
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

# A head asks cloud metadata addresses unless its HOME has this file. A local sweep is traced to show that it does not.
BOOTSTRAP_CONFIG = "ray_bootstrap_config.yaml"


def init_on_loopback(folder: Path, memory: float, **options: Any) -> None:
    """Start a Ray that listens on 127.0.0.1 alone. By default Ray replaces that address with the LAN's."""
    import ray

    ray._private.ray_constants.ENABLE_RAY_CLUSTER = False  # its environment variable is read only when Ray is imported
    ray.init(address="local", _node_ip_address="127.0.0.1", _temp_dir=str(folder), _memory=int(memory), **options)


def forget_token() -> None:
    """Ray reads its token once. A later Ray of this process must not get ours, which its daemons would lack."""
    import_module("ray._raylet").AuthenticationTokenLoader.instance().reset_cache()


def draining_nodes() -> set[str]:
    """The ids of those that have been warned of their end."""
    import ray

    return set(ray._private.state.state.get_draining_nodes())


def free_what_dead_trainers_hold() -> None:
    """Ray Train's own cleaner needs the dashboard. With none, a killed trainer keeps its GPUs until the job ends."""
    import ray
    from ray.util.placement_group import PlacementGroup

    state, job = ray._private.state.state, ray.get_runtime_context().get_job_id()
    table_data = import_module("ray.core.generated.gcs_pb2").PlacementGroupTableData
    for group in map(table_data.FromString, state._connect_and_get_accessor().get_placement_group_table()):
        if group.state != table_data.REMOVED and group.creator_job_id.hex() == job:
            creator = state.actor_table(group.creator_actor_id.hex())
            if (creator.get("ActorClassName"), creator.get("State")) == ("TrainController", "DEAD"):
                ray.util.remove_placement_group(PlacementGroup(ray.PlacementGroupID(group.placement_group_id)))


class Blackboard:
    """Small values in Ray's own key-value store, under a prefix. An actor would cost every run one more process."""

    NAMESPACE = "facetasks"

    def __init__(self, prefix: str) -> None:
        self._prefix = f"{prefix}/"

    def put(self, name: str, value: bytes) -> None:
        self._store._internal_kv_put(self._prefix + name, value, namespace=self.NAMESPACE)

    def get(self, name: str) -> bytes | None:
        return self._store._internal_kv_get(self._prefix + name, namespace=self.NAMESPACE)

    def clear(self) -> None:
        self._store._internal_kv_del(self._prefix, del_by_prefix=True, namespace=self.NAMESPACE)

    @property
    def _store(self) -> Any:
        from ray.experimental import internal_kv

        return internal_kv


def selector_against(nodes: Iterable[str]) -> dict[str, str]:
    """A label selector for all the other nodes."""
    return {"ray.io/node-id": f"!in({listed})"} if (listed := ",".join(sorted(nodes))) else {}


def bundle_away_from(bundle: dict[str, float], nodes: list[str]) -> Any:
    """A trial's resources. To Tune they equal any others of that size, so that warm workers are still reused."""
    from ray import tune
    from ray.util.placement_group import placement_group

    class Elsewhere(tune.PlacementGroupFactory):
        def to_placement_group(self) -> Any:
            return placement_group(self.bundles, bundle_label_selector=[selector_against(nodes)])

    return (Elsewhere if nodes else tune.PlacementGroupFactory)([bundle])


def end_idle_workers(controller: Any) -> None:
    """Tune keeps one for a trial that may come, which keeps its node up through a sweep's tail."""
    controller._cleanup_cached_actors(force_all=True)


def allow_for_stopping(controller: Any, seconds: float) -> None:
    """A worker writes its last checkpoint as it stops. When no trial is left, Tune would give it 10 s."""
    controller = controller._tune_controller  # a scheduler gets a wrapper, which passes on only reads
    controller._actor_force_cleanup_timeout = max(controller._actor_force_cleanup_timeout, seconds)


def worker_of(controller: Any, trial: Any) -> Any:
    """The trial's actor, from when it is being started, or None."""
    actor, _ = controller._actor_manager._live_actors_to_ray_actors_resources.get(
        controller._trial_to_actor.get(trial), (None, None)
    )
    return actor


def abandon(controller: Any, trial: Any) -> None:
    """End a trial now, in any state, as if it had failed. Tune's own stop waits for the worker, and keeps it."""
    import ray
    from ray.tune import TuneError

    tracked, worker = controller._trial_to_actor.get(trial), worker_of(controller, trial)
    if trial.status == trial.PENDING:
        controller._set_trial_status(trial, trial.RUNNING)
        controller._resetting_trials.discard(trial)
        if tracked or trial in controller._staged_trials:
            controller._unstage_trial_with_resources(trial)
    controller._process_trial_failure(trial, TuneError("Abandoned"))
    if worker:
        ray.kill(worker)
        controller._stopping_actors.pop(tracked, None)
        controller._actor_manager.remove_actor(tracked, kill=True)


def is_in_uploaded_folder(path: Path) -> bool:
    """Whether it lies where Ray unpacks a job's `--working-dir`. Results that are written there get deleted."""
    return "working_dir_files" in path.resolve().parts


def pending_trial_without_worker(controller: Any) -> Any:
    """The trial that should get a freed worker, or None.

    Tune would choose a trial whose own worker has just started, and end that worker. Where fits end more often than a
    worker takes to start, the sweep would never gain one.
    """
    workers, manager = controller._trial_to_actor, controller._actor_manager
    pending = (trial for trial in controller.get_trials() if trial.status == trial.PENDING)
    return next((t for t in pending if t not in workers or not manager.is_actor_started(workers[t])), None)


def forget_ended_trials(controller: Any) -> None:
    """Keeps a fit's cost constant. Tune holds every trial, scans them all at each step, and saves them at the end."""
    for trial in [trial for trial in controller.get_trials() if trial.status in (trial.TERMINATED, trial.ERROR)]:
        controller.get_trials().remove(trial)
        controller._stopped_trials.discard(trial)
        controller._failed_trials.discard(trial)
        controller._trials_to_cache.discard(trial)
        shutil.rmtree(trial.local_path, ignore_errors=True)


def silent_progress_callback() -> Any:
    """Takes the place of Tune's own, which formats and keeps every trial's result even when it prints none."""
    from ray.tune.progress_reporter import TrialProgressCallback

    class Silent(TrialProgressCallback):
        def on_trial_result(self, *arguments: Any, **info: Any) -> None:
            pass

        on_trial_complete = on_trial_error = on_trial_result

    return Silent()
