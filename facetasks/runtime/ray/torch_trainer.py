"""A fit on Ray Train's TorchTrainer, with one worker or several."""

import json
import logging
import traceback
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from threading import Thread
from typing import Any

import ray
import ray.train
import ray.train.collective
import torch.distributed as dist
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.train.v2.api.config import FailureConfig

from facetasks.results.records import Record
from facetasks.runtime.job import Job, describe_failure
from facetasks.runtime.memory import become_worker
from facetasks.runtime.ray.mailbox import Mailbox
from facetasks.runtime.ray.session import ray_storage
from facetasks.runtime.worker_log import worker_log
from facetasks.storage.location import wait_out_outages, without_credentials

RESTARTS = 3  # of the workers, each from the last checkpoint
POLL_SECONDS = 0.2


class _NoRendezvous(Backend):
    share_cuda_visible_devices = True


@dataclass
class PrivateTorchConfig(TorchConfig):
    """Torch's own rendezvous listens on every interface. One worker needs none, and one machine can use a file."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _NoRendezvous


def _train_worker(config: dict[str, Any]) -> None:
    become_worker("facetasks.runtime.fit")  # here, for Ray Train's controller imports this module too
    from facetasks.runtime.fit import FitRun, Withdrawn, take_resources
    from facetasks.training.checkpoint import finish_writing

    wait_out_outages()
    job: Job = config["job"]
    mailbox: Mailbox = config["mailbox"]
    if mailbox.error.exists():  # a restart would only meet the same error
        return
    context = ray.train.get_context()
    rank, count = context.get_world_rank(), context.get_world_size()
    if count > 1 and not dist.is_initialized():
        name = ray.train.collective.broadcast_from_rank_zero(uuid.uuid4().hex)  # new for each restart
        backend = "cpu:gloo,cuda:nccl" if job.resources.gpus else "gloo"
        dist.init_process_group(backend, f"file://{mailbox / name}", rank=rank, world_size=count)

    def still_wanted() -> bool:
        answer = [rank == 0 and not mailbox.stop.exists()]
        if count > 1:
            dist.broadcast_object_list(answer)
        return answer[0]

    def report(record: Record) -> None:
        if rank == 0:
            mailbox.progress.write(record.model_dump_json().encode())

    try:
        with worker_log(job.fits, config["fit"], rank) as warnings, suppress(Withdrawn):
            run = FitRun(job, config["fit"], take_resources(job, rank, count, get_device()), still_wanted, warnings)
            while run.advance().status == "running":
                report(run.record)
        if run.record.status != "running" and rank == 0:
            report(job.fits.end(run.record))
        run.close()
        finish_writing()
    except Exception as error:
        lost_a_peer = isinstance(error, dist.DistError) or "gloo" in str(error)
        if not lost_a_peer:
            mailbox.error.write(json.dumps(_failure(error)).encode())
        if count > 1:  # only a failure makes Ray Train end the workers that wait for this one
            raise


def _failure(error: BaseException) -> tuple[str, str]:
    """Its description and its traceback."""
    return describe_failure(error), without_credentials("".join(traceback.format_exception(error)))


def _trainer(job: Job, fit: Record, mailbox: Mailbox) -> TorchTrainer:
    workers, share = job.run.resources.workers, job.resources
    return TorchTrainer(
        _train_worker,
        train_loop_config={"job": job, "fit": fit, "mailbox": mailbox},
        torch_config=PrivateTorchConfig() if job.local or workers == 1 else TorchConfig(),
        scaling_config=ray.train.ScalingConfig(
            num_workers=workers,
            use_gpu=bool(share.gpus),
            resources_per_worker={"CPU": share.cpus} | ({"GPU": share.gpus} if share.gpus else {}),
        ),
        run_config=ray.train.RunConfig(
            name=f"train-{uuid.uuid4().hex}",  # Ray Train would silently resume a run of the same name
            # On a cluster the workers may have to wait for a node; that there can be one is already checked.
            failure_config=FailureConfig(max_failures=RESTARTS, controller_failure_limit=RESTARTS if job.local else -1),
            **ray_storage(mailbox.scratch),
        ),
    )


def fit_on_ray_train(job: Job, fit: Record, mailbox: Mailbox) -> Iterator[Record]:
    """Yield the fit's record as it grows. The last is not `running`, and is already stored.

    A `stop` in the mailbox, or closing the iterator, stops the workers after their current epoch.
    """
    mailbox.progress.write(fit.model_dump_json().encode())
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    errors: list[BaseException] = []

    def train() -> None:
        try:
            _trainer(job, fit, mailbox).fit()
        except BaseException as error:
            errors.append(error)

    thread = Thread(target=train, daemon=True)
    thread.start()
    record, going = fit, True
    while going:
        thread.join(POLL_SECONDS)
        going = thread.is_alive()
        earlier, record = record, Record.model_validate_json(mailbox.progress.read())
        if record.status == "running" and record.epochs_done > earlier.epochs_done:
            try:
                yield record
            except GeneratorExit:
                mailbox.stop.write(b"")
                thread.join()
                raise
    if record.status == "running":
        cause, details = json.loads(mailbox.error.read()) if mailbox.error.exists() else _failure(errors[0])
        record = job.fits.end(record.replace(status="failed", error=cause), details)
    yield record
