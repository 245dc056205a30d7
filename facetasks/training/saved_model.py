"""A MODEL: a folder with the weights as safetensors, and all else that they need as JSON."""

import hashlib
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray

from facetasks.catalog import task_named
from facetasks.config import Recipe, build, flatten
from facetasks.data.store import Manifest
from facetasks.errors import UserError
from facetasks.network import Network
from facetasks.storage import Location, reaching
from facetasks.task import Floats, Task
from facetasks.training.checkpoint import network_tensors
from facetasks.training.loop import Training
from facetasks.versioning import code_version, dump_versioned, load_versioned

FORMAT_VERSION = 1
CARD, WEIGHTS = "model.json", "model.safetensors"
TRAINED_ON = "facetasks.trained_on"  # beside the weights: a hash of each training image


@dataclass(frozen=True, kw_only=True)
class SavedModel:
    task: Task
    recipe: Recipe
    network: Network
    data: Manifest  # of the training data: its crop rule and label convention are the model's
    constant: Floats  # the best answer that ignores the image
    trained_on: NDArray[np.int64]


def save_model(folder: Location, training: Training, fit: dict[str, Any]) -> None:
    """`fit` says how the model came about, for people to read."""
    store = training.feed.store
    labels = store.labels[training.fold.train]
    weights = safetensors.torch.save(network_tensors(training.network) | {TRAINED_ON: torch.tensor(labels.image_hash)})
    card = {
        "task": training.task.name,
        "settings": flatten(training.recipe),
        "data": asdict(store.manifest),
        "constant": training.task.constant(training.task.targets(labels)).tolist(),
        "training_samples": len(labels),
        "fit": fit,
        "code_version": code_version(),
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
    }
    (folder / WEIGHTS).write(weights)
    (folder / CARD).write(dump_versioned(card, FORMAT_VERSION))


def load_model(path: str, device: torch.device) -> SavedModel:
    folder = Location.parse(path)
    with reaching(folder):
        if (folder / "model" / CARD).exists():
            folder = folder / "model"
        if not (folder / CARD).exists():
            raise UserError(f"{path} is not a model: it has no {CARD}. `train` leaves one in <storage>/<name>/model.")
        card = load_versioned((folder / CARD).read(), FORMAT_VERSION, folder / CARD)
        weights = (folder / WEIGHTS).read()
    if hashlib.sha256(weights).hexdigest() != card["weights_sha256"]:
        raise UserError(f"{folder / WEIGHTS} is damaged: it is not the file that {CARD} describes.")
    task, data = task_named(card["task"]), Manifest(**card["data"])
    recipe = build(task.recipe, card["settings"])
    tensors = safetensors.torch.load(weights)
    trained_on = tensors.pop(TRAINED_ON).numpy()
    network = task.network(recipe, data, None)
    network.load_state_dict(tensors)
    network.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
    constant = np.array(card["constant"])
    return SavedModel(task=task, recipe=recipe, network=network, data=data, constant=constant, trained_on=trained_on)
