"""A fit on Ray Train's TorchTrainer, with one worker or several."""

import json
import logging
import os
import traceback
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from threading import Thread
from typing import Any

import ray
import ray.train
import torch
import torch.distributed as dist
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.train.v2.api.config import FailureConfig, ScalingConfig

from facetasks.activity import activity
from facetasks.errors import UserError
from facetasks.results.records import Record
from facetasks.runtime.job import Job, describe_failure, last_line
from facetasks.runtime.memory import become_worker
from facetasks.runtime.ray.mailbox import Mailbox
from facetasks.runtime.ray.private import selector_against
from facetasks.runtime.ray.pulse import Pulses
from facetasks.runtime.worker_log import worker_log
from facetasks.storage.location import Location, without_credentials
from facetasks.storage.outages import directly, wait_out_outages

STARTS = 3  # that may fail, on one machine
POLL_SECONDS = 0.2


class _NoRendezvous(Backend):
    share_cuda_visible_devices = True


@dataclass
class PrivateTorchConfig(TorchConfig):
    """Torch's own rendezvous listens on every interface. One worker needs none, and one machine can use a file."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _NoRendezvous


class WorkersLostError(Exception):
    """A worker of the fit has died, or its node."""


def _join_the_others(job: Job, mailbox: Mailbox) -> tuple[int, int]:
    """This worker's rank, and how many there are."""
    context = ray.train.get_context()
    rank, count = context.get_world_rank(), context.get_world_size()
    if count > 1 and not dist.is_initialized():
        backend = "cpu:gloo,cuda:nccl" if job.resources.gpus else "gloo"
        dist.init_process_group(backend, f"file://{mailbox / 'rendezvous'}", rank=rank, world_size=count)
    return rank, count


def _train_worker(config: dict[str, Any]) -> None:
    config["pulses"].start(str(ray.train.get_context().get_world_rank()))  # for as long as this process lives
    with activity.doing("data"):
        become_worker()  # here, for Ray Train's controller imports this module too
    from facetasks.runtime.fit import FitRun, Withdrawn, take_resources
    from facetasks.training.checkpoint import finish_writing

    wait_out_outages()
    job: Job = config["job"]
    mailbox: Mailbox = config["mailbox"]
    with activity.doing("start"):
        rank, count = _join_the_others(job, mailbox)

    def still_wanted() -> bool:
        answer = [rank == 0 and not mailbox.stop.exists()]
        if count > 1:
            dist.broadcast_object_list(answer)
        return answer[0]

    def report(record: Record) -> None:
        if rank == 0:
            with activity.doing("save"):
                mailbox.progress.write(record.model_dump_json().encode())

    try:
        with ExitStack() as stack, suppress(Withdrawn):
            with activity.doing("start"):
                job.require_storage_in_sight()
                warnings = stack.enter_context(worker_log(job.fits, config["fit"], rank))
                worker = take_resources(job, rank, count, get_device())
            run = FitRun(job, config["fit"], worker, still_wanted, warnings)
            while run.advance().status == "running":
                report(run.record)
        if run.record.status != "running" and rank == 0:
            report(run.store_record())
        run.close()
        finish_writing()
    except Exception as error:
        # Another node or process may do better, where the fault lies with a peer or with the GPU.
        if not (isinstance(error, dist.DistError | torch.AcceleratorError) or "gloo" in str(error)):
            with directly():
                mailbox.error.write(json.dumps([*_failure(error), os.uname().nodename]).encode())
        raise  # only a failure makes Ray Train end the workers that wait for this one


def _failure(error: BaseException) -> tuple[str, str]:
    """Its description and its traceback."""
    return describe_failure(error), without_credentials("".join(traceback.format_exception(error)))


def _trainer(
    loop: Callable[[dict[str, Any]], None], config: dict[str, Any], workers: int, avoid: Iterable[str], strategy: str
) -> TorchTrainer:
    job, share = config["job"], config["job"].resources
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    return TorchTrainer(
        loop,
        train_loop_config=config,
        torch_config=PrivateTorchConfig() if job.local or workers == 1 else TorchConfig(),
        scaling_config=ScalingConfig(
            num_workers=workers,
            use_gpu=bool(share.gpus),
            resources_per_worker={"CPU": share.cpus} | ({"GPU": share.gpus} if share.gpus else {}),
            placement_strategy=strategy,
            label_selector=selector_against(avoid) or None,
        ),
        run_config=ray.train.RunConfig(
            name=f"train-{uuid.uuid4().hex}",  # Ray Train would silently resume a run of the same name
            # The driver restarts a fit. On a cluster its workers may have to wait for a node, as there can be one.
            failure_config=FailureConfig(
                max_failures=0, max_preemption_failures=0, controller_failure_limit=STARTS if job.local else -1
            ),
            **_storage(config["mailbox"].scratch),
        ),
    )


def _storage(scratch: Location) -> dict[str, Any]:
    """Arguments for a RunConfig. Given a bare s3:// URL, pyarrow would ask AWS for its region."""
    if scratch.is_local:
        return {"storage_path": scratch.url}
    from pyarrow.fs import FSSpecHandler, PyFileSystem

    filesystem = PyFileSystem(FSSpecHandler(scratch.filesystem))
    return {"storage_path": scratch.url.removeprefix("s3://"), "storage_filesystem": filesystem}


def _in_background(trainer: Callable[[], TorchTrainer]) -> tuple[Thread, list[BaseException]]:
    errors: list[BaseException] = []

    def train() -> None:
        try:
            trainer().fit()
        except BaseException as error:
            errors.append(error)

    thread = Thread(target=train, daemon=True)
    thread.start()
    return thread, errors


def _sum_over_workers(config: dict[str, Any]) -> None:
    _, count = _join_the_others(config["job"], config["mailbox"])
    ones = torch.ones(1024, device=get_device())
    dist.all_reduce(ones)
    if (ones != count).any():
        raise RuntimeError(f"A sum of ones over {count} workers gave {ones[0].item()}.")


def try_collective(job: Job, mailbox: Mailbox, workers: int, seconds: float) -> None:
    """Start workers as a fit's are, spread over the nodes, and have them add up a tensor."""
    config = {"job": job, "mailbox": mailbox}
    mailbox.progress.write(b"")  # makes the folder in which they meet
    thread, errors = _in_background(lambda: _trainer(_sum_over_workers, config, workers, [], "SPREAD"))
    thread.join(seconds)
    if errors or thread.is_alive():
        cause = last_line(errors[0]) if errors else f"they did not meet in {seconds:.0f} s, or other jobs hold them"
        raise UserError(
            f"{workers} workers cannot add up a tensor: {cause} Let the nodes reach each other on every port, "
            "and name their network in NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME."
        )


def fit_on_ray_train(job: Job, fit: Record, mailbox: Mailbox, pulses: Pulses, avoid: list[str]) -> Iterator[Record]:
    """Yield the fit's record as it grows. The last is not `running`, and is already stored unless it has failed.

    A `stop` in the mailbox, or closing the iterator, stops the workers after their current epoch.
    """
    mailbox.progress.write(fit.model_dump_json().encode())
    config = {"job": job, "fit": fit, "mailbox": mailbox, "pulses": pulses}
    thread, errors = _in_background(lambda: _trainer(_train_worker, config, job.run.resources.workers, avoid, "PACK"))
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
        if not mailbox.error.exists():
            raise WorkersLostError(last_line(errors[0]) if errors else "")
        cause, details, host = json.loads(mailbox.error.read())
        job.fits.add_to_log(fit.key, details)
        record = record.replace(status="failed", error=cause, host=host)
    yield record
