"""Run a model's network over many crops, in the way that suits its device."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch

from facetasks.catalog import runs_own_code
from facetasks.config import ModelSettings
from facetasks.data.augment import plain_view
from facetasks.data.store import Images
from facetasks.data.threads import in_order
from facetasks.inference.packing import packed
from facetasks.network import Network, predictions
from facetasks.task import Floats
from facetasks.training.gpu import need_no_compiler, true_fp32
from facetasks.training.saved_model import SavedModel

MAX_BATCH_SIZE = 32
PIXELS_A_THREAD = 300_000  # in a batch on a CPU, so that its maps stay in the cache
FEWEST_TO_PACK = 64  # faces for each batch that runs at once; fewer do not repay it
MOST_AT_ONCE = 8  # batches; more would queue for the GIL
BATCHES_AHEAD = 2


@dataclass(frozen=True)
class Runner:
    """Feeds crops to a network in batches, several at a time if `at_once` says so."""

    network: Network
    settings: ModelSettings
    batch_size: int
    at_once: int = 1  # batches, each on its own thread

    @torch.no_grad()
    def predict(self, crops: Images, box_share: float = 1) -> Floats:
        """From square uint8 crops whose middle is the box, to predictions in the form of the task's targets."""
        network, settings, parts = self.network, self.settings, []
        for batch in self.batches(crops):
            images = plain_view(torch.tensor(batch, device=network.pixel_mean.device), box_share, settings.image_size)
            parts.append(predictions(network, images, settings.flip_test))
        return torch.cat(parts).cpu().numpy()

    def batches(self, faces: np.ndarray) -> Iterator[np.ndarray]:
        """Of crops, or of a store's rows."""
        return (faces[start : start + self.batch_size] for start in range(0, len(faces), self.batch_size))

    def map[Item, Result](self, work: Callable[[Item], Result], batches: Iterable[Item]) -> Iterator[Result]:
        """`work` is to call `predict`."""
        return map(work, batches) if self.at_once == 1 else in_order(work, batches, self.at_once, BATCHES_AHEAD)


@contextmanager
def running(model: SavedModel, faces: int) -> Iterator[Runner]:
    """On a CPU, torch's threads take a batch each: within one batch they would wait for each other at every layer."""
    recipe, size = model.recipe, model.recipe.model.image_size
    if not model.network.pixel_mean.is_cpu:
        need_no_compiler()
        with true_fp32():
            yield Runner(model.network, recipe.model, MAX_BATCH_SIZE)
        return
    threads = torch.get_num_threads()
    each = -(-threads // MOST_AT_ONCE)
    at_once = threads // each
    # A user's network may not be safe to copy or to call from several threads.
    if runs_own_code(recipe) or faces < FEWEST_TO_PACK * at_once:
        yield Runner(model.network, recipe.model, _cpu_batch_size(size, threads))
        return
    batch_size = _cpu_batch_size(size, each)
    torch.set_num_threads(each)  # for this thread, and for those that start from now on
    try:
        yield Runner(packed(model.network, batch_size, size), recipe.model, batch_size, at_once)
    finally:
        torch.set_num_threads(threads)


def _cpu_batch_size(image_size: int, threads: int) -> int:
    return min(MAX_BATCH_SIZE, max(1, threads * PIXELS_A_THREAD // image_size**2))
