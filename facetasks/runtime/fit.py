"""One fit in a worker: from its order, through checkpoints, to its record."""

import gc
import math
import os
import time
from collections.abc import Callable, Generator
from functools import lru_cache

import pyarrow as pa
import pyarrow.parquet as pq
import torch

from facetasks.catalog import open_data, task_named
from facetasks.config import ReadSettings, build
from facetasks.data.loader import Loader
from facetasks.data.store import Store, is_intact, to_table
from facetasks.errors import UserError
from facetasks.models.pretrained import starting_point
from facetasks.models.weights import starting_weights
from facetasks.results.records import Epoch, Record, Status
from facetasks.runtime.job import Job, describe_failure, refuse_gpu
from facetasks.search.outdated import is_trusted
from facetasks.search.setup import EVERYONE, fold_named
from facetasks.storage.cache import cache_root
from facetasks.training.checkpoint import Checkpoints, finish_writing, notes_of, restore
from facetasks.training.device import Worker, device_name
from facetasks.training.gpu import gpu_problem
from facetasks.training.loop import Diverged, Training
from facetasks.training.saved_model import save_model, start_from
from facetasks.training.scoring import Scored


def take_resources(
    job: Job, rank: int = 0, count: int = 1, device: torch.device | None = None, later_fits: float = 0
) -> Worker:
    """Hold this process to its share of the machine."""
    torch.set_num_threads(max(1, int(job.resources.cpus)))
    device = device or torch.device("cuda" if job.resources.gpus else "cpu")
    if device.type == "cuda":
        refuse_gpu(gpu_problem(), os.uname().nodename)
        torch.backends.cudnn.benchmark = True
        torch.cuda.set_per_process_memory_fraction(float(job.resources.gpus), torch.cuda.current_device())
    compile, cache = job.run.resources.compile, job.compile_cache
    return Worker(device=device, rank=rank, count=count, compile=compile, later_fits=later_fits, compile_cache=cache)


@lru_cache(maxsize=1)  # a warm worker keeps its store mapped, or on its GPU, from fit to fit
def _loader(
    data: str,
    read: ReadSettings,
    path: str,
    task: str,
    image_size: int,
    fingerprint: str,
    device: torch.device,
    gpus: float,
) -> Loader:
    known = cache_root() / path
    store = Store(known) if is_intact(known) else open_data(data, task_named(task), image_size, read)
    if store.manifest.fingerprint != fingerprint:
        raise UserError(f"{data} on {os.uname().nodename} is not the data that the sweep started with.")
    return Loader(store, device, gpus)


def start_training(job: Job, fit: Record, worker: Worker) -> Training:
    task = task_named(fit.settings["task"])
    recipe = build(task.recipe, fit.settings)
    loader = _loader(
        job.run.data,
        job.run.read,
        job.store_path,
        recipe.task,
        job.image_size,
        fit.data_fingerprint,
        worker.device,
        job.resources.gpus,
    )
    fold = fold_named(fit.fold, task, loader.store.labels, job.run.search)
    if starting_point(task, recipe) != fit.starting_weights:
        raise UserError("The starting weights, or your own code, have changed since the sweep started.")
    training = Training(task, recipe, loader, fold, fit.seed, starting_weights(task, recipe), worker)
    if recipe.model.start_from:
        start_from(training.network, recipe, loader.store.manifest)
    return training


def fit_on_warm_worker(job: Job, fit: Record, later_fits: float = 0) -> Generator[Record, None, None]:
    """Yield the fit's record after each epoch, and at its end. Once closed, it leaves nothing of the fit in memory."""
    try:
        yield from _reports(job, fit, later_fits)
    finally:
        release_memory()


def release_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()  # for the card's other workers, and so that the next fit meets no fragments


def _reports(job: Job, fit: Record, later_fits: float) -> Generator[Record, None, None]:
    run = None
    try:
        run = FitRun(job, fit, take_resources(job, later_fits=later_fits))
        while run.record.status == "running":
            yield run.advance()
        return
    except torch.AcceleratorError:
        raise  # the CUDA context is lost, so this process must go
    except Exception as error:
        failed = (run.record if run else fit).replace(status="failed", error=describe_failure(error))
    finally:
        if run:
            run.close()
    job.folder.write_record(failed)
    yield failed


class Withdrawn(Exception):
    """The fit was stopped while this epoch ran, so it must not end with a record."""


class FitRun:
    """Goes on from the fit's checkpoint, if it has one. Of several workers, the first does all the writing."""

    def __init__(self, job: Job, fit: Record, worker: Worker, still_wanted: Callable[[], bool] = lambda: True) -> None:
        self._still_wanted = still_wanted
        self.job, self.folder, self.writes = job, job.folder, worker.rank == 0
        self._since = time.monotonic()
        self._has_unsaved_epochs = False  # and is between two of them
        started = time.time()
        self.training = start_training(job, fit, worker)
        self.record = fit.replace(
            started=started, device=device_name(worker.device), precision=self.training.step.precision
        )
        self.checkpoints = Checkpoints(self.folder.checkpoint(fit.key))
        tensors = self.checkpoints.read()
        if tensors and is_trusted(earlier := Record.model_validate(notes_of(tensors))):
            restore(self.training, tensors)
            self.record = self.record.replace(started=earlier.started, seconds=earlier.seconds, curve=earlier.curve)

    def advance(self) -> Record:
        """Train an epoch. The record is `running` until the fit has ended and is stored."""
        training, self._has_unsaved_epochs = self.training, False
        try:
            loss = training.run_epoch()
            scored = training.score_held_out() if len(training.fold.held_out) else None
        except Diverged as error:
            return self._end("diverged", error=f"{error} Lower train.lr.")
        curve = [*self.record.curve, Epoch(loss=loss, score=scored.score if scored else None)]
        self._update(curve=curve, epochs_done=len(curve))
        self._has_unsaved_epochs = not training.finished
        if not self._still_wanted():
            raise Withdrawn
        if not training.finished:
            seconds_left = self.record.seconds * (self.record.epochs / len(curve) - 1)
            if self.writes and self.checkpoints.is_due(training, seconds_left):
                self._save_checkpoint()
            return self.record
        if scored:
            metrics = {name: value for name, value in scored.metrics.items() if math.isfinite(value)}
            self._update(score=scored.score, metrics=metrics)
        if self.writes:
            self._store_outputs(scored)
        return self._end("collapsed" if scored and scored.ignores_image else "finished")

    def close(self) -> None:
        """A fit that is to go on in a later run leaves a checkpoint of its last whole epoch, if it still can."""
        if self.record.status != "running" or not self.writes:
            return
        stored = self.folder.record(self.record.key)
        if stored and stored.status == "stopped":
            self.checkpoints.discard()
            return
        if self._has_unsaved_epochs:
            self._save_checkpoint()
        finish_writing()

    def _save_checkpoint(self) -> None:
        self.checkpoints.save(self.training, self.record.model_dump())
        self._has_unsaved_epochs = False

    def _update(self, **changes: object) -> None:
        now, fast_path = time.monotonic(), self.training.fast_path
        changes |= {"fast_path": fast_path.parts, "warnings": fast_path.warnings}
        self.record = self.record.replace(seconds=self.record.seconds + now - self._since, **changes)
        self._since = now

    def _store_outputs(self, scored: Scored | None) -> None:
        key, training = self.record.key, self.training
        about = self.record.model_dump(include={"key", "config", "fold", "seed", "score", "baseline", "precision"})
        if self.record.fold == EVERYONE:
            save_model(self.folder.model, training, about)
        elif self.job.run.search.keep_weights:
            save_model(self.folder.weights(key), training, about)
        if scored:
            labels = training.loader.store.labels[training.fold.held_out]
            predicted = training.task.to_labels(scored.predictions, labels)
            columns = {
                "name": labels.name,
                "row": training.fold.held_out,
                "group": labels.group,
                "subset": labels.subset,
                "truth": labels.label,
                "predicted": predicted,
            }
            sink = pa.BufferOutputStream()
            pq.write_table(to_table(columns | {"error": scored.errors}), sink)
            self.folder.predictions(key).write(sink.getvalue().to_pybytes())

    def _end(self, status: Status, error: str | None = None) -> Record:
        self._update(status=status, error=error)
        if self.writes:
            self.folder.write_record(self.record)
            self.checkpoints.discard()
        return self.record
