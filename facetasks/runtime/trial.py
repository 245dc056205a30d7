"""A Tune trial: one fit, an epoch a step, on an actor that stays warm for the next."""

import gc
from collections.abc import Generator
from typing import Any

from ray import tune

from facetasks.memory import become_worker
from facetasks.runtime.job import Job, describe_failure
from facetasks.runtime.mailbox import Mailbox
from facetasks.search.records import Record
from facetasks.storage import Location, wait_out_outages


class FitTrial(tune.Trainable):
    def setup(self, config: dict[str, Any], job: Job, scratch: Location) -> None:  # type: ignore[override]
        wait_out_outages()
        self._job, self._scratch = job, scratch
        self._reports = self._run(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        self._reports = self._run(new_config)
        return True

    def step(self) -> dict[str, Any]:
        record = next(self._reports)
        if record.status != "running":
            self.cleanup()
        return {"record": record.model_dump_json(), "done": record.status != "running"}

    def cleanup(self) -> None:
        self._reports.close()

    def _run(self, config: dict[str, Any]) -> Generator[Record, None, None]:
        job, fit = self._job, Record.model_validate_json(config["fit"])
        if job.uses_ray_train:
            from facetasks.runtime.torch_trainer import fit_on_ray_train

            yield from fit_on_ray_train(job, fit, Mailbox(self._scratch, config["mailbox"]))
            return
        become_worker("facetasks.runtime.fit")  # here, in the worker, so that the driver never loads torch
        import torch

        from facetasks.runtime.fit import FitRun, claim_share

        gc.collect()  # the last fit's network, before the next one takes its memory
        run = None
        try:
            run = FitRun(job, fit, claim_share(job))
            while True:
                yield run.advance()
        except torch.AcceleratorError:
            raise  # the CUDA context is lost, so this actor must go
        except Exception as error:
            failed = (run.record if run else fit).but(status="failed", error=describe_failure(error))
        finally:
            if run:
                run.close()
        job.folder.write_record(failed)
        yield failed
