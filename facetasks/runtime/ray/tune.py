"""Run a sweep's fits as Tune trials."""

import logging
import re
import time
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from facetasks.results.records import Record
from facetasks.runtime.driver import ASK_AGAIN_SECONDS, Driver
from facetasks.runtime.job import Job
from facetasks.runtime.ray import private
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
    """Hands Tune the driver's next fit as a trial."""

    def __init__(self, driver: Driver, job: Job, first: Record) -> None:
        super().__init__()
        self.driver, self.job, self._taken = driver, job, [first]
        self.fits: dict[str, Record] = {}

    def suggest(self, trial_id: str) -> Any:
        if fit := self._taken.pop() if self._taken else self.driver.next_fit():
            self.fits[trial_id] = fit
            later_fits = self.driver.later_fits(fit) if self.job.keeps_compiled_code else 0
            return {"fit": fit.model_dump_json(), "mailbox": trial_id, "later_fits": later_fits}
        return None if self.fits else Searcher.FINISHED  # None means "ask again later"

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self.fits.pop(trial_id, None)


class _Reports(_Unsaved, FIFOScheduler):
    """Tells the driver how each trial is doing, and stops those that it no longer wants."""

    def __init__(self, orders: _Orders, mailboxes: Location | None) -> None:
        super().__init__()
        self.mailboxes = mailboxes
        self.driver, self.fits = orders.driver, orders.fits

    def choose_trial_to_run(self, tune_controller: Any) -> Any:
        return private.pending_trial_without_worker(tune_controller)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        go_on = self.driver.epoch_ended(Record.model_validate_json(result["record"]))
        if not go_on and self.mailboxes:  # Ray Train's workers run on, whatever becomes of their trial
            Mailbox(self.mailboxes, trial.trial_id).stop.write(b"")
        return TrialScheduler.CONTINUE if go_on else TrialScheduler.STOP

    def on_trial_complete(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> None:
        record = Record.model_validate_json(result["record"])
        if record.status != "running":
            self.driver.fit_ended(record)
        private.forget_ended_trials(tune_controller)

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        lines = Path(trial.error_file).read_text().strip().splitlines() if trial.error_file else []
        cause = next((line for line in reversed(lines) if re.match(r"[\w.]+(Error|Exception)\b", line)), "unknown")
        self.driver.worker_lost(self.fits[trial.trial_id], cause, "\n".join(lines))


def run_trials(driver: Driver, job: Job, session: Session) -> None:
    """Waiting for another sweep's fits is done outside Tune, whose idle workers would hold what those fits need."""
    while (fit := driver.next_fit()) or driver.is_waiting:
        if fit:
            _run_until_idle(_Orders(driver, job, fit), session)
        else:
            time.sleep(ASK_AGAIN_SECONDS)


def _run_until_idle(orders: _Orders, session: Session) -> None:
    job = orders.job
    # Under Ray Train the workers have their own placement group, and the trial only waits for them.
    bundle = {"memory": 1.0} if job.uses_ray_train else {"CPU": job.resources.cpus, "GPU": job.resources.gpus}
    trainable = tune.with_parameters(FitTrial, job=job, scratch=session.scratch)
    trainable = tune.with_resources(trainable, tune.PlacementGroupFactory([bundle]))
    trainable.__qualname__ = FitTrial.__name__  # what `top` and Ray's dashboard call the workers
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
            callbacks=[private.silent_progress_callback()],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            **ray_storage(session.scratch),
        ),
    ).fit()
