"""One fit in a worker: from its order, through checkpoints, to its record."""

import gc
import math
import os
import time
import traceback
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path
from statistics import fmean

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from facetasks.activity import activity
from facetasks.catalog import open_data, task_named
from facetasks.config import ReadSettings, Recipe, build
from facetasks.data.loader import Loader
from facetasks.data.store import Store, is_intact, to_table
from facetasks.errors import UserError
from facetasks.models.pretrained import starting_point
from facetasks.models.weights import starting_weights
from facetasks.report.names import epoch_line
from facetasks.results.records import EVERYONE, SCORED, Epoch, Record, Status
from facetasks.runtime.job import Job, describe_failure, refuse_gpu
from facetasks.runtime.meter import Meter
from facetasks.runtime.worker_log import worker_log
from facetasks.search.costs import Costs
from facetasks.search.outdated import is_trusted
from facetasks.search.setup import fold_named
from facetasks.storage.cache import cache_root
from facetasks.storage.outages import StorageFailed, directly
from facetasks.training.checkpoint import Checkpoints, finish_writing, notes_of, restore
from facetasks.training.device import Worker, device_name, resolve_precision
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
        os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")  # its default, which it warns of unless it is set
        torch.cuda.set_per_process_memory_fraction(float(job.resources.gpus), torch.cuda.current_device())
    compile, cache = job.run.resources.compile, job.compile_cache
    return Worker(device=device, rank=rank, count=count, compile=compile, later_fits=later_fits, compile_cache=cache)


@lru_cache(maxsize=2)
def _store(data: str, read: ReadSettings, path: str | None, task: str, size: int, fingerprint: str) -> Store:
    known = cache_root() / path if path else None
    store = Store(known) if known and is_intact(known) else open_data(data, task_named(task), size, read)
    if store.manifest.fingerprint != fingerprint:
        raise UserError(f"{data} on {os.uname().nodename} is not the data that the sweep started with.")
    return store


_loader = lru_cache(maxsize=1)(Loader)  # a warm worker keeps its store mapped, or on its GPU, from fit to fit


def open_store(job: Job, task: str) -> Store:
    """The sweep's own, on this node."""
    return _store(job.run.data, job.run.read, job.store_path, task, job.store_size, job.fingerprint)


def recipe_of(fit: Record) -> Recipe:
    return build(task_named(fit.settings["task"]).recipe, fit.settings | {"train.precision": fit.precision})


def weights_of(fit: Record) -> Path | None:
    """The backbone's pretrained file, fetched if need be."""
    recipe = recipe_of(fit)
    if starting_point(task := task_named(recipe.task), recipe) != fit.starting_weights:
        raise UserError("The starting weights, or your own code, have changed since the sweep started.")
    return starting_weights(task, recipe)


def start_training(job: Job, fit: Record, worker: Worker) -> Training:
    recipe = recipe_of(fit)
    task, data, read = task_named(recipe.task), job.run.data, job.run.read
    with activity.doing("data"):
        store = open_store(job, recipe.task)
        fold = fold_named(fit.fold, task, store.labels, job.run.search)
        if fit.data_fingerprint != job.fingerprint:  # its images are larger than that store's
            store = _store(data, read, None, recipe.task, recipe.model.image_size, fit.data_fingerprint)
        weights, loader = weights_of(fit), _loader(store, worker.device, job.resources.gpus)
    training = Training(task, recipe, loader, fold, fit.seed, weights, worker)
    if recipe.model.start_from:
        start_from(training.network, recipe, store.manifest)
    return training


def start_one_workers_part(job: Job, fit: Record, worker: Worker) -> Training:
    """For trying or timing steps, with no other worker."""
    batch = {"train.batch_size": fit.settings["train.batch_size"] // job.run.resources.workers}
    return start_training(job, fit.replace(settings=fit.settings | batch), worker)


def fit_on_warm_worker(job: Job, fit: Record, later_fits: float = 0) -> Generator[Record, None, None]:
    """Yield the fit's record after each epoch, and at its end. Once closed, it leaves nothing of the fit in memory.

    The last is already stored, unless it has failed: the driver may yet try that fit on another node.
    """
    try:
        yield from _reports(job, fit, later_fits)
    finally:
        with activity.doing("save"):
            release_memory()


def release_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()  # for the card's other workers, and so that the next fit meets no fragments


def _reports(job: Job, fit: Record, later_fits: float) -> Generator[Record, None, None]:
    run, warnings = None, list[str]()
    try:
        with ExitStack() as stack:
            with activity.doing("start"):
                job.require_storage_in_sight()
                warnings = stack.enter_context(worker_log(job.fits, fit))
                worker = take_resources(job, later_fits=later_fits)
            run = FitRun(job, fit, worker, warnings=warnings)
            while (record := run.advance()).status == "running":
                yield record
            if record.status in SCORED and fit.fold != EVERYONE:  # here, so that the driver need not load torch
                training = run.training
                with activity.doing("save"):
                    Costs(training.task, training.loader.store.manifest, job.fits).of(training.recipe)
        record = run.store_record()
    except torch.AcceleratorError:
        raise  # the CUDA context is lost, so this process must go
    except Exception as error:
        record = run.record if run else fit
        shown = list(dict.fromkeys([*record.warnings, *warnings]))  # they often tell why
        record = record.replace(
            status="failed", error=describe_failure(error), warnings=shown, host=os.uname().nodename
        )
        with suppress(OSError, UserError), directly(), activity.doing("save"):
            job.fits.add_to_log(fit.key, traceback.format_exc())
    finally:
        if run:
            with suppress(StorageFailed):
                run.close()
    yield record


class Withdrawn(Exception):
    """The fit was stopped while this epoch ran, so it must not end with a record."""


class FitRun:
    """Goes on from the fit's checkpoint, if it has one. Of several workers, the first does all the writing."""

    def __init__(
        self,
        job: Job,
        fit: Record,
        worker: Worker,
        still_wanted: Callable[[], bool] = lambda: True,
        warnings: Sequence[str] = (),
    ) -> None:
        """`warnings` may grow as the fit runs."""
        self._still_wanted, self._warnings = still_wanted, warnings
        self.job, self.fits, self.writes = job, job.fits, worker.rank == 0
        self._since = time.monotonic()
        self._has_unsaved_epochs = False  # and is between two of them
        self._meter = Meter(worker.device)
        try:
            with activity.doing("start"):
                self._start(fit, worker)
        except BaseException:
            self._meter.stop()
            raise

    def _start(self, fit: Record, worker: Worker) -> None:
        started = time.time()
        self.training = start_training(self.job, fit, worker)
        hardware = {
            "device": device_name(worker.device),
            "threads": torch.get_num_threads(),
            "host": os.uname().nodename,
        }
        self.record = fit.replace(started=started, precision=self.training.step.precision, **hardware)
        self._notes = _precision_notes(fit, worker)
        self.checkpoints = Checkpoints(self.fits.checkpoint(fit.key))
        tensors = self.checkpoints.read()
        if tensors and is_trusted(earlier := Record.model_validate(notes_of(tensors))):
            restore(self.training, tensors)
            self.record = self.record.replace(started=earlier.started, seconds=earlier.seconds, curve=earlier.curve)

    def advance(self) -> Record:
        """Train an epoch. The record is `running` until the last, and then the caller may `store_record`."""
        training, fold, self._has_unsaved_epochs = self.training, self.training.fold, False
        try:
            with activity.doing("train"):
                loss = training.run_epoch()
            self._meter.images += training.steps_per_epoch * training.batch_size
            # A screening fit holds out so many that scoring them after every epoch would slow it by a sixth.
            is_scored = len(fold.held_out) and (training.finished or not fold.parts)
            with activity.doing("score"):
                scored = training.score_held_out() if is_scored else None
        except Diverged as error:
            return self._end("diverged", error=f"{error} Lower train.lr.")
        curve = [*self.record.curve, Epoch(loss=loss, score=scored.score if scored else None)]
        self._update(curve=curve, epochs_done=len(curve), loss=loss)
        self._has_unsaved_epochs = not training.finished
        print(epoch_line(self.record), flush=True)  # in a worker, to the fit's log
        with activity.doing("save"):
            if not self._still_wanted():
                raise Withdrawn
            if not training.finished:
                seconds_left = self.record.seconds * (self.record.epochs / len(curve) - 1)
                if self.writes and self.checkpoints.is_due(training, seconds_left):
                    self._save_checkpoint()
                return self.record
            if scored:
                self._note_score(scored)
            if self.writes:
                self._store_outputs(scored)
        return self._end("collapsed" if scored and scored.ignores_image else "finished")

    def _note_score(self, scored: Scored) -> None:
        fold = self.training.fold
        metrics = {name: value for name, value in scored.metrics.items() if math.isfinite(value)}
        by_fold = {name: float(scored.errors[np.isin(fold.held_out, rows)].mean()) for name, rows in fold.parts.items()}
        self._update(score=fmean(by_fold.values() or [scored.score]), by_fold=by_fold, metrics=metrics)

    def store_record(self) -> Record:
        with activity.doing("save"):
            return self.fits.end(self.record.replace(usage=self._meter.read()))

    def close(self) -> None:
        """Call it after the fit's ending, if any. A fit that will go on later leaves a checkpoint of its last epoch."""
        self._meter.stop()
        if not self.writes:
            return
        with activity.doing("save"):
            stored = self.fits.record(self.record.key)
            has_ended_here = stored and stored.status != "failed" and stored.started == self.record.started
            if has_ended_here or (stored and stored.status in SCORED and is_trusted(stored)):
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
        changes |= {"fast_path": fast_path.parts, "warnings": [*self._notes, *fast_path.warnings, *self._warnings]}
        changes |= {"seconds": self.record.seconds + now - self._since, "usage": self._meter.read()}
        self.record = self.record.replace(**changes)
        self._since = now

    def _store_outputs(self, scored: Scored | None) -> None:
        key, training = self.record.key, self.training
        about = self.record.model_dump(include={"key", "config", "fold", "seed", "score", "baseline", "precision"})
        if self.record.fold == EVERYONE or (self.job.run.search.keep_weights and not training.fold.parts):
            save_model(self.fits.weights(key), training, about)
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
            self.fits.predictions(key).write(sink.getvalue().to_pybytes())

    def _end(self, status: Status, error: str | None = None) -> Record:
        self._update(status=status, error=error)
        return self.record


def _precision_notes(fit: Record, worker: Worker) -> list[str]:
    if fit.settings["train.precision"] != "auto" or worker.count > 1:
        return []
    if fit.precision in ("auto", best := resolve_precision("auto", worker)):
        return []
    return [
        f"All this sweep's fits train in {fit.precision}, so that they can be compared. "
        f"On {device_name(worker.device)}, train.precision={best} would be faster, and would train them anew."
    ]
