"""Every use of Ray's private or undocumented parts, each with what it buys.

tests/runtime/test_ray_private.py guards them. Ray is imported late, because `ray_session` first sets its environment.
"""

import shutil
from pathlib import Path
from typing import Any

# A head asks cloud metadata addresses unless its HOME has this file. A local sweep is traced to show that it does not.
BOOTSTRAP_CONFIG = "ray_bootstrap_config.yaml"


def init_on_loopback(**options: Any) -> None:
    """Start a Ray that listens on 127.0.0.1 alone. By default Ray replaces that address with the LAN's."""
    import ray

    ray._private.ray_constants.ENABLE_RAY_CLUSTER = False  # its environment variable is read only when Ray is imported
    ray.init(address="local", _node_ip_address="127.0.0.1", **options)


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
    for trial in [trial for trial in controller.get_trials() if trial.status == trial.TERMINATED]:
        controller.get_trials().remove(trial)
        controller._stopped_trials.discard(trial)
        controller._trials_to_cache.discard(trial)
        shutil.rmtree(trial.local_path, ignore_errors=True)  # else it is copied to the sweep's storage


def silent_progress_callback() -> Any:
    """Takes the place of Tune's own, which formats and keeps every trial's result even when it prints none."""
    from ray.tune.progress_reporter import TrialProgressCallback

    class Silent(TrialProgressCallback):
        def on_trial_result(self, *arguments: Any, **info: Any) -> None:
            pass

        on_trial_complete = on_trial_error = on_trial_result

    return Silent()
