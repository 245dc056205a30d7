"""The training loop of both tasks. Its caller runs it an epoch at a time, and reports and saves between."""

import math
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from facetasks.activity import activity
from facetasks.catalog import make_network
from facetasks.config import Recipe
from facetasks.data.augment import random_draws
from facetasks.data.loader import Loader
from facetasks.task import Floats, Fold, Task
from facetasks.training.device import Worker
from facetasks.training.fast_path.choice import PROOF_BATCHES, FastPath
from facetasks.training.fast_path.proof import Batch
from facetasks.training.gpu import need_no_compiler
from facetasks.training.optimiser import rate_factor
from facetasks.training.scoring import Scored, predict, score
from facetasks.training.step import Step
from facetasks.versioning import digest

STEPS_BETWEEN_CHECKS = 25  # a check reads the loss, and so waits for the device
DIVERGED_AT = 10  # times the loss of the first, untrained step


class Diverged(Exception):
    """The loss has blown up, or the predictions are no longer finite."""


def _has_diverged(loss: float, first_loss: float) -> bool:
    if not math.isfinite(loss):
        return True
    if first_loss <= 0:  # a user's loss may be negative, and then a ratio says nothing
        return False
    return loss > DIVERGED_AT * first_loss


class Training:
    """Trains and scores one fit's network, and owns its state between epochs.

    All its randomness comes from the seed, the fold's name and the epoch's number, so neither a reused process nor a
    restart from a checkpoint changes its result. `weights` is the backbone's pretrained file, if there is one.
    """

    def __init__(
        self,
        task: Task,
        recipe: Recipe,
        loader: Loader,
        fold: Fold,
        seed: int,
        weights: Path | None,
        worker: Worker,
    ) -> None:
        self.task, self.recipe, self.loader = task, recipe, loader
        self.fold, self.seed, self.worker = fold, seed, worker
        if worker.device.type == "cuda":
            need_no_compiler()
        self.batch_size = min(recipe.train.batch_size, len(fold.train))
        self.steps_per_epoch = len(fold.train) // self.batch_size
        self.epochs_done = 0
        self.first_loss: float | None = None

        labels = loader.store.labels
        targets = task.targets(labels[fold.train])
        self.targets = torch.full((len(labels), *targets.shape[1:]), torch.nan)  # no other label is in reach
        self.targets[fold.train] = torch.from_numpy(targets).float()
        self.targets = self.targets.to(worker.device)

        torch.manual_seed(self._seed_for("start"))
        self.network = make_network(task, recipe, loader.store.manifest, weights)
        self.network.adapt(torch.from_numpy(task.constant(targets)).float())
        self.network.to(worker.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.step = Step(self.network, recipe, loader.box_share, worker)
        self.fast_path = FastPath(self.step, loader.store.manifest.fingerprint)
        self._has_stepped = False

    @property
    def finished(self) -> bool:
        return self.epochs_done == self.recipe.train.epochs

    def run_epoch(self) -> float:
        """Train for an epoch and return its mean loss, or raise `Diverged`."""
        self.network.train()
        total = torch.zeros((), device=self.worker.device)
        for done, loss in enumerate(self.steps(), 1):
            total += loss
            if self.first_loss is None:
                self.first_loss = self._mean_over_workers(loss)
            if done % STEPS_BETWEEN_CHECKS == 0 or done == self.steps_per_epoch:
                mean = self._mean_over_workers(total) / done
                if _has_diverged(mean, self.first_loss):
                    raise Diverged(
                        f"The loss went from {self.first_loss:.3g} to {mean:.3g} in epoch {self.epochs_done + 1}."
                    )
        self.epochs_done += 1
        return mean

    def steps(self) -> Iterator[Tensor]:
        """Take the steps of the next epoch, yielding each loss. Workers share out every batch."""
        worker, epoch, epochs = self.worker, self.epochs_done, self.recipe.train.epochs
        if self.fast_path.is_wanted and not self._has_stepped:  # only now are the starting weights all in place
            epochs_to_come = epochs - epoch + worker.later_fits * epochs
            batches = list(islice(self._batches(), PROOF_BATCHES))
            with activity.doing("compile"):
                self.fast_path.choose(batches, epochs_to_come * self.steps_per_epoch)
        self._has_stepped = True
        torch.manual_seed(self._seed_for("dropout", epoch, worker.rank))
        for number, (crops, targets, draws) in enumerate(self._batches(), epoch * self.steps_per_epoch):
            rate = rate_factor(self.recipe.train, number, epochs * self.steps_per_epoch)
            yield self.step(crops, targets, draws, rate, len(crops) * worker.count / self.batch_size)

    def _batches(self) -> Iterator[Batch]:
        worker, epoch = self.worker, self.epochs_done
        generator = torch.Generator(worker.device).manual_seed(self._seed_for("augment", epoch))
        order = np.random.default_rng(self._seed_for("order", epoch)).permutation(self.fold.train)
        batches = order[: self.steps_per_epoch * self.batch_size].reshape(-1, self.batch_size)
        mine = slice(worker.rank, None, worker.count)
        for rows, crops in self.loader.batches(list(batches[:, mine])):
            yield crops, self.targets[rows], random_draws(self.batch_size, generator)[mine]

    def score_held_out(self) -> Scored:
        """Every held-out sample counts once, however many workers there are."""
        store, rows = self.loader.store, self.fold.held_out
        scored = score(self.task, self._predict(), store.labels[rows], store.manifest.convention)
        if not math.isfinite(scored.score):
            raise Diverged(f"The predictions are not finite after epoch {self.epochs_done}.")
        return scored

    def _predict(self) -> Floats:
        worker, model = self.worker, self.recipe.model
        if worker.count == 1:
            return predict(self.network, self.loader, self.fold.held_out, model, self.batch_size)
        for buffer in self.network.buffers():
            dist.broadcast(buffer, 0)  # the first worker's batch-norm statistics are the ones that are saved
        rows = np.array_split(self.fold.held_out, worker.count)[worker.rank]
        mine = predict(self.network, self.loader, rows, model, self.batch_size) if len(rows) else None
        return np.concatenate([part for part in worker.gather(mine) if part is not None])

    def _mean_over_workers(self, value: Tensor) -> float:
        if self.worker.count > 1:
            value = value / self.worker.count
            dist.all_reduce(value)
        return value.item()

    def _seed_for(self, *purpose: object) -> int:
        return int(digest(self.seed, self.fold.name, *purpose, length=15), 16)
