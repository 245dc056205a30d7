"""A Tune trial: one fit, an epoch a step, or one evaluation, on an actor that stays warm for the next."""

import sys
from collections.abc import Generator
from typing import Any

from ray import cloudpickle, tune

from facetasks.activity import activity
from facetasks.results.records import Record
from facetasks.results.study import Evaluation
from facetasks.runtime.memory import become_worker
from facetasks.runtime.ray.mailbox import Mailbox
from facetasks.runtime.ray.pulse import TRIAL
from facetasks.storage.location import Location
from facetasks.storage.outages import wait_out_outages


class Leaving(Exception):
    """Ends a worker whose node should not have its fit."""


class FitTrial(tune.Trainable):
    """What Tune runs in a worker. `reset_config` hands it the next fit."""

    def setup(self, config: dict[str, Any], scratch: Location) -> None:  # type: ignore[override]
        wait_out_outages()
        self._scratch, self._must_leave = scratch, False
        self._stop_pulses = config["pulses"].start(TRIAL)
        self._reports = self._run(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        stop_pulses = new_config["pulses"].start(TRIAL)
        self.cleanup()
        self._stop_pulses, self._reports = stop_pulses, self._run(new_config)
        return True

    def leave(self) -> None:
        """In place of its next epoch, the fit writes a checkpoint, and this process ends."""
        self._must_leave = True

    def step(self) -> dict[str, Any]:
        if self._must_leave:
            self.cleanup()
            raise Leaving
        record = next(self._reports)
        if record.status != "running":
            self.cleanup()
        return {"record": record.model_dump_json(), "done": record.status != "running"}

    def cleanup(self) -> None:
        self._reports.close()
        self._stop_pulses.set()

    def stop(self) -> None:
        """Tune is about to end this process."""
        super().stop()
        if checkpoints := sys.modules.get("facetasks.training.checkpoint"):  # a trial that only waits has no torch
            checkpoints.finish_writing()

    def _run(self, config: dict[str, Any]) -> Generator[Record | Evaluation, None, None]:
        job, work, later_fits = cloudpickle.loads(config["order"])  # from the driver, through the job's own Ray
        if job.uses_ray_train:
            from facetasks.runtime.ray.torch_trainer import fit_on_ray_train

            yield from fit_on_ray_train(
                job, work, Mailbox(self._scratch, config["mailbox"]), config["pulses"], config["avoid"]
            )
            return
        with activity.doing("data"):
            become_worker()  # here, in the worker, so that the driver never loads torch
        from facetasks.runtime.fit import fit_on_warm_worker

        if isinstance(work, Evaluation):
            from facetasks.runtime.study.evaluation import evaluate_on_warm_worker

            with activity.doing("data"):  # it may have to prepare a dataset
                evaluation = evaluate_on_warm_worker(job, work)
            yield evaluation
        else:
            yield from fit_on_warm_worker(job, work, later_fits)
