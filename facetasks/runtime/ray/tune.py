"""Run a pool's orders as Tune trials."""

import logging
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
from facetasks.runtime.ray.session import Session, ray_storage
from facetasks.runtime.ray.trial import FitTrial
from facetasks.storage.location import Location

STEP_SECONDS, WAIT_SECONDS = 0.1, 1  # between looks, for a study's next step and for another run's fit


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

    def __init__(self, pool: Pool, first: Order) -> None:
        super().__init__()
        self.pool, self._taken = pool, [first]
        self.running: dict[str, Order] = {}

    def suggest(self, trial_id: str) -> Any:
        if order := self._taken.pop() if self._taken else self.pool.next_order():
            self.running[trial_id] = order
            job, driver = order.member.job, order.member.driver
            later_fits = driver.later_fits(order.work) if job.keeps_compiled_code else 0
            # Under Ray Train the workers have their own placement group, and the trial only waits for them.
            bundle = {"memory": 1.0} if job.uses_ray_train else {"CPU": job.resources.cpus, "GPU": job.resources.gpus}
            return {"order": cloudpickle.dumps((job, order.work, later_fits)), "mailbox": trial_id, "bundle": bundle}
        return None if self.running or self.pool.expects_more() else Searcher.FINISHED  # None means "ask again later"

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        if order := self.running.pop(trial_id, None):
            self.pool.ended(order)


class _Reports(_Unsaved, FIFOScheduler):
    """Tells each driver how its trials are doing, and stops those that it no longer wants."""

    def __init__(self, orders: _Orders, scratch: Location) -> None:
        super().__init__()
        self.running, self.scratch = orders.running, scratch

    def choose_trial_to_run(self, tune_controller: Any) -> Any:
        return private.pending_trial_without_worker(tune_controller)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        order = self.running[trial.trial_id]
        go_on = order.member.driver.epoch_ended(order.work.model_validate_json(result["record"]))
        if not go_on and order.member.job.uses_ray_train:  # its workers run on, whatever becomes of their trial
            Mailbox(self.scratch, trial.trial_id).stop.write(b"")
        return TrialScheduler.CONTINUE if go_on else TrialScheduler.STOP

    def on_trial_complete(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> None:
        order = self.running[trial.trial_id]
        record = order.work.model_validate_json(result["record"])
        if record.status != "running":
            order.member.driver.fit_ended(record)
        private.forget_ended_trials(tune_controller)

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        lines = Path(trial.error_file).read_text().strip().splitlines() if trial.error_file else []
        cause = next((line for line in reversed(lines) if re.match(r"[\w.]+(Error|Exception)\b", line)), "unknown")
        order = self.running[trial.trial_id]
        order.member.driver.worker_lost(order.work, cause, "\n".join(lines))


def run_trials(pool: Pool, session: Session) -> None:
    """Waiting for another run's fits is done outside Tune, whose idle workers would hold what those fits need."""
    while pool.expects_more() or pool:
        if order := pool.next_order():
            _run_until_idle(_Orders(pool, order), session)
        else:
            time.sleep(STEP_SECONDS if pool.expects_more() else WAIT_SECONDS)


def _run_until_idle(orders: _Orders, session: Session) -> None:
    trainable = tune.with_parameters(FitTrial, scratch=session.scratch)
    trainable = tune.with_resources(trainable, lambda config: tune.PlacementGroupFactory([config["bundle"]]))
    trainable.__qualname__ = FitTrial.__name__  # what `top` and Ray's dashboard call the workers
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)  # the driver reports what matters, once
    tune.Tuner(
        trainable,
        tune_config=tune.TuneConfig(
            search_alg=orders,
            scheduler=_Reports(orders, session.scratch),
            num_samples=-1,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="tune",
            verbose=0,
            callbacks=[private.silent_progress_callback()],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            **ray_storage(session.scratch),
        ),
    ).fit()
