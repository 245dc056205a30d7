"""Run a sweep's fits as Tune trials."""

import logging
import re
import shutil
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.progress_reporter import TrialProgressCallback
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from facetasks.results.records import Record
from facetasks.runtime.driver import Driver
from facetasks.runtime.job import Job
from facetasks.runtime.ray.mailbox import Mailbox
from facetasks.runtime.ray.session import Session, ray_storage
from facetasks.runtime.ray.trial import FitTrial
from facetasks.storage.location import Location


class _Unsaved:
    """Tune pickles its searcher and scheduler in order to restore them. A sweep resumes from its records instead."""

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def get_state(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        pass


class _Orders(_Unsaved, Searcher):
    def __init__(self, driver: Driver, job: Job) -> None:
        super().__init__()
        self.driver, self.job = driver, job
        self.fits: dict[str, Record] = {}

    def suggest(self, trial_id: str) -> Any:
        if fit := self.driver.next_fit():
            self.fits[trial_id] = fit
            later_fits = self.driver.later_fits(fit) if self.job.keeps_compiled_code else 0
            return {"fit": fit.model_dump_json(), "mailbox": trial_id, "later_fits": later_fits}
        return None if self.fits else Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self.fits.pop(trial_id, None)


class _Reports(_Unsaved, FIFOScheduler):
    def __init__(self, orders: _Orders, mailboxes: Location | None) -> None:
        super().__init__()
        self.mailboxes = mailboxes
        self.driver, self.fits = orders.driver, orders.fits

    def choose_trial_to_run(self, tune_controller: Any) -> Any:
        """Who gets a freed worker. Tune would choose a trial whose own is still starting, and end that one.

        Where fits end more often than a worker takes to start, no further worker would ever come up.
        """
        workers, manager = tune_controller._trial_to_actor, tune_controller._actor_manager
        pending = (trial for trial in tune_controller.get_trials() if trial.status == trial.PENDING)
        return next((t for t in pending if t not in workers or not manager.is_actor_started(workers[t])), None)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        go_on = self.driver.epoch_ended(Record.model_validate_json(result["record"]))
        if not go_on and self.mailboxes:  # Ray Train's workers run on, whatever becomes of their trial
            Mailbox(self.mailboxes, trial.trial_id).stop.write(b"")
        return TrialScheduler.CONTINUE if go_on else TrialScheduler.STOP

    def on_trial_complete(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> None:
        record = Record.model_validate_json(result["record"])
        if record.status != "running":
            self.driver.fit_ended(record)
        _forget_ended_trials(tune_controller)

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        lines = Path(trial.error_file).read_text().strip().splitlines() if trial.error_file else []
        cause = next((line for line in reversed(lines) if re.match(r"[\w.]+(Error|Exception)\b", line)), "unknown")
        self.driver.worker_lost(self.fits[trial.trial_id], cause)


class _NoProgress(TrialProgressCallback):
    """In place of Tune's own, which formats and keeps every trial's result even when it prints none."""

    def on_trial_result(self, *arguments: Any, **info: Any) -> None:
        pass

    on_trial_complete = on_trial_error = on_trial_result


def _forget_ended_trials(controller: Any) -> None:
    """Tune keeps every trial, scans them all at each step, and saves them all at the end. It has no switch for this."""
    for trial in [trial for trial in controller.get_trials() if trial.status == trial.TERMINATED]:
        controller.get_trials().remove(trial)
        controller._stopped_trials.discard(trial)
        controller._trials_to_cache.discard(trial)
        shutil.rmtree(trial.local_path, ignore_errors=True)  # else it is copied to the sweep's storage


def run_trials(driver: Driver, job: Job, session: Session) -> None:
    # Under Ray Train the workers have their own placement group, and the trial only waits for them.
    bundle = {"memory": 1.0} if job.uses_ray_train else {"CPU": job.resources.cpus, "GPU": job.resources.gpus}
    trainable = tune.with_parameters(FitTrial, job=job, scratch=session.scratch)
    trainable = tune.with_resources(trainable, tune.PlacementGroupFactory([bundle]))
    trainable.__qualname__ = FitTrial.__name__  # what `top` and Ray's dashboard call the workers
    orders = _Orders(driver, job)
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)  # the driver reports what matters, once
    tune.Tuner(
        trainable,
        tune_config=tune.TuneConfig(
            search_alg=orders,
            scheduler=_Reports(orders, session.scratch if job.uses_ray_train else None),
            num_samples=-1,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="tune",
            verbose=0,
            callbacks=[_NoProgress()],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            **ray_storage(session.scratch),
        ),
    ).fit()
