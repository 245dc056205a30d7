"""A fit on Ray Train's TorchTrainer, with one worker or several."""

import logging
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import timedelta
from threading import Thread
from typing import Any

import ray
import ray.train
import ray.train.collective
import torch.distributed as dist
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.train.v2.api.config import FailureConfig

from facetasks.runtime.fit import FitRun, claim_share, describe_failure
from facetasks.runtime.job import Job
from facetasks.runtime.session import ray_storage
from facetasks.search.records import Record
from facetasks.storage import Location

RESTARTS = 3  # of the workers, each from the last checkpoint
POLL_SECONDS = 0.2


class _NoRendezvous(Backend):
    share_cuda_visible_devices = True


@dataclass
class _PrivateTorchConfig(TorchConfig):
    """Torch's own rendezvous listens on every interface. One worker needs none, and one machine can use a file."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _NoRendezvous


def _progress_file(scratch: Location, run_name: str) -> Location:
    return scratch / f"{run_name}.json"


def _train_worker(config: dict[str, Any]) -> None:
    job: Job = config["job"]
    error_file = config["scratch"] / f"{config['name']}.error"
    if error_file.exists():  # a restart would only meet the same error
        return
    context = ray.train.get_context()
    rank, count = context.get_world_rank(), context.get_world_size()
    if count > 1 and not dist.is_initialized():
        name = ray.train.collective.broadcast_from_rank_zero(uuid.uuid4().hex)  # new for each restart
        dist.init_process_group(
            "nccl" if job.share.gpus else "gloo",
            init_method=f"file://{config['scratch'] / name}",
            rank=rank,
            world_size=count,
            timeout=timedelta(minutes=30),
        )
    progress = _progress_file(config["scratch"], config["name"])
    try:
        run = FitRun(job, config["fit"], claim_share(job, rank, count, get_device()))
        while run.record.status == "running":
            record = run.advance()
            if rank == 0:
                progress.write(record.model_dump_json().encode())
    except Exception as error:
        lost_a_peer = isinstance(error, dist.DistError) or "gloo" in str(error)
        if not lost_a_peer:
            error_file.write(describe_failure(error).encode())
        if count > 1:  # only a failure makes Ray Train end the workers that wait for this one
            raise


def fit_on_ray_train(job: Job, fit: Record, scratch: Location) -> Iterator[Record]:
    """Yield the fit's record as it grows. The last is not `running`, and is already stored."""
    scratch = Location(scratch.url, job.folder.root.patience)
    name = f"train-{uuid.uuid4().hex}"  # Ray Train would silently resume a run of the same name
    workers = job.run.resources.workers
    trainer = TorchTrainer(
        _train_worker,
        train_loop_config={"job": job, "fit": fit, "scratch": scratch, "name": name},
        torch_config=_PrivateTorchConfig() if job.local or workers == 1 else TorchConfig(),
        scaling_config=ray.train.ScalingConfig(
            num_workers=workers,
            use_gpu=bool(job.share.gpus),
            resources_per_worker={"CPU": job.share.cpus} | ({"GPU": job.share.gpus} if job.share.gpus else {}),
        ),
        run_config=ray.train.RunConfig(
            name=name,
            failure_config=FailureConfig(max_failures=RESTARTS, controller_failure_limit=RESTARTS * 10),
            **ray_storage(scratch),
        ),
    )
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    outcome: Future[None] = Future()

    def run() -> None:
        try:
            trainer.fit()
            outcome.set_result(None)
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=run, daemon=True).start()
    record, progress = fit, _progress_file(scratch, name)
    while True:
        time.sleep(POLL_SECONDS)
        over = outcome.done()
        latest = Record.model_validate_json(progress.read()) if progress.exists() else fit
        if latest.status == "running" and latest.epochs_done > record.epochs_done:
            yield latest
        record = latest
        if over:
            break
    if record.status == "running":
        told = scratch / f"{name}.error"
        cause = told.read().decode() if told.exists() else describe_failure(outcome.exception() or RuntimeError())
        record = record.but(status="failed", error=cause)
        job.folder.write_record(record)
    yield record
