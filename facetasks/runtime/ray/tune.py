"""Run a pool's orders as Tune trials."""

import logging
import math
import re
import time
from pathlib import Path
from typing import Any

from ray import cloudpickle, tune
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from facetasks.runtime.pool.pool import Order, Pool
from facetasks.runtime.ray import private
from facetasks.runtime.ray.mailbox import Mailbox
from facetasks.runtime.ray.session import Session
from facetasks.runtime.ray.supervisor import GRACE, Supervisor
from facetasks.runtime.ray.trial import FitTrial

STEP_SECONDS, WAIT_SECONDS = 0.1, 1  # between looks, for a study's next step and for another run's fit
IDLE_SECONDS = 20  # for which a cluster's warm worker waits for another fit


class _Unsaved:
    """Tune pickles its searcher and scheduler in order to restore them. A sweep resumes from its records instead."""

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def get_state(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        pass


class _Orders(_Unsaved, Searcher):
    """Hands Tune the pool's next order as a trial."""

    def __init__(self, supervisor: Supervisor, first: Order) -> None:
        super().__init__()
        self._supervisor, self._taken = supervisor, [first]

    def suggest(self, trial_id: str) -> Any:
        pool = self._supervisor.pool
        if not (order := self._taken.pop() if self._taken else pool.next_order()):
            return None if self._supervisor.attempts or pool.expects_more() else Searcher.FINISHED  # None: ask later
        attempt, job = self._supervisor.begin(trial_id, order), order.member.job
        later_fits = order.member.driver.later_fits(order.work) if job.keeps_compiled_code else 0
        return {
            "order": cloudpickle.dumps((job, order.work, later_fits)),
            "mailbox": trial_id,
            "pulses": attempt.pulses,
            "avoid": sorted(attempt.avoid),
            # Under Ray Train the workers have their own placement group, and the trial only waits for them.
            "bundle": {"memory": 1.0} if job.uses_ray_train else {"CPU": job.resources.cpus, "GPU": job.resources.gpus},
        }

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self._supervisor.end(trial_id)


class _Reports(_Unsaved, FIFOScheduler):
    """Tells the supervisor how the trials are doing, and stops or moves them as it says."""

    def __init__(self, supervisor: Supervisor, session: Session) -> None:
        super().__init__()
        self._supervisor, self._session, self._idle_until = supervisor, session, math.inf
        self._controller: Any = None
        self._trials: dict[str, Any] = {}

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        self._controller, self._trials[trial.trial_id] = tune_controller, trial

    def choose_trial_to_run(self, tune_controller: Any) -> Any:
        return private.pending_trial_without_worker(tune_controller)

    def watch(self) -> None:
        def has_worker(name: str) -> bool:
            return private.worker_of(self._controller, self._trials[name]) is not None

        for name in self._supervisor.to_abandon(has_worker):
            private.abandon(self._controller, self._trials[name])
        if time.monotonic() > self._idle_until:
            self._idle_until = math.inf
            private.end_idle_workers(self._controller)

    def on_trial_start(self, trial: Any) -> None:
        self._supervisor.started(trial.trial_id)
        self._move_if_need_be(trial)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        order = self._supervisor.attempts[trial.trial_id].order
        if self._supervisor.epoch_ended(trial.trial_id, order.work.model_validate_json(result["record"])):
            self._move_if_need_be(trial)
            return TrialScheduler.CONTINUE
        private.allow_for_stopping(tune_controller, GRACE * order.member.job.run.resources.stall_seconds)
        if order.member.job.uses_ray_train:  # its workers run on, whatever becomes of their trial
            with self._supervisor.pool.minding(order.member):
                Mailbox(self._session.scratch, trial.trial_id).stop.write(b"")
        return TrialScheduler.STOP

    def on_trial_complete(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> None:
        record = self._supervisor.attempts[trial.trial_id].order.work.model_validate_json(result["record"])
        if record.status != "running":
            self._supervisor.work_ended(trial.trial_id, record)
        self._forget(trial)

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        lines = Path(trial.error_file).read_text().strip().splitlines() if trial.error_file else []
        cause = next((line for line in reversed(lines) if re.match(r"[\w.]+(Error|Exception)\b", line)), "unknown")
        self._supervisor.worker_lost(trial.trial_id, cause, "\n".join(lines))
        self._forget(trial)

    def _move_if_need_be(self, trial: Any) -> None:
        if self._supervisor.must_move(trial.trial_id):
            private.worker_of(self._controller, trial).leave.remote()

    def _forget(self, trial: Any) -> None:
        self._trials.pop(trial.trial_id)
        self._idle_until = math.inf if self._session.local else time.monotonic() + IDLE_SECONDS
        private.forget_ended_trials(self._controller)


class _Moments(_Unsaved, tune.Callback):
    """Passes on what a scheduler is not told."""

    def __init__(self, reports: _Reports) -> None:
        self._reports = reports

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        self._reports.watch()

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._reports.on_trial_start(trial)


def run_trials(pool: Pool, session: Session) -> None:
    """Waiting for another run's fits is done outside Tune, whose idle workers would hold what those fits need."""
    supervisor = Supervisor(pool, session)
    while pool.expects_more() or pool:
        if order := pool.next_order():
            _run_until_idle(supervisor, order, session)
        elif pool.expects_more() or pool:
            time.sleep(STEP_SECONDS if pool.expects_more() else WAIT_SECONDS)


def _run_until_idle(supervisor: Supervisor, first: Order, session: Session) -> None:
    trainable = tune.with_parameters(FitTrial, scratch=session.scratch)
    trainable = tune.with_resources(
        trainable, lambda config: private.bundle_away_from(config["bundle"], config["avoid"])
    )
    trainable.__qualname__ = FitTrial.__name__  # what `top` and Ray's dashboard call the workers
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)  # the driver reports what matters, once
    reports = _Reports(supervisor, session)
    tune.Tuner(
        trainable,
        tune_config=tune.TuneConfig(
            search_alg=_Orders(supervisor, first),
            scheduler=reports,
            num_samples=-1,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name=f"tune-{session.id}",
            storage_path=str(session.folder),  # no trial writes there, so it need not be shared, nor survive
            verbose=0,
            callbacks=[private.silent_progress_callback(), _Moments(reports)],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    ).fit()
