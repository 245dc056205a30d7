"""Save a trained network as a MODEL, and load one."""

import hashlib
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import safetensors.torch
import torch

from facetasks.catalog import make_network, stored_task
from facetasks.config import Recipe, as_stored, build, flatten
from facetasks.data.store import Manifest
from facetasks.errors import UserError
from facetasks.input_scale import InputScale
from facetasks.models.allowed_code import Allowed
from facetasks.models.card import WEIGHTS, ModelCard, find_model, read_weights, trained_on, write_card
from facetasks.models.seen import SeenFaces
from facetasks.models.uninitialised import NoRandomWeights
from facetasks.network import Network
from facetasks.storage.location import Location
from facetasks.task import Floats, Task
from facetasks.training.checkpoint import network_tensors
from facetasks.training.gpu import default_device
from facetasks.training.loop import Training
from facetasks.versioning import code_version

STARTING_WEIGHTS = {"model.pretrained", "model.start_from"}


@dataclass(frozen=True, kw_only=True)
class SavedModel:
    """A MODEL in memory: its network, ready to predict, and what its card says of the data and the training."""

    task: Task
    recipe: Recipe
    network: Network
    data: Manifest  # of the training data: its crop rule and label convention are the model's
    constant: Floats  # the best answer that ignores the image
    trained_on: SeenFaces
    card: ModelCard


def save_model(folder: Location, training: Training, fit: dict[str, Any]) -> None:
    """`fit` says how the model came about."""
    store, start = training.loader.store, training.recipe.model.start_from
    labels = store.labels[training.fold.train]
    seen = SeenFaces.of(labels) + trained_on(start) if start else SeenFaces.of(labels)
    beside = {name: torch.tensor(array) for name, array in seen.arrays().items()}
    weights = safetensors.torch.save(network_tensors(training.network) | beside)
    card = {
        "task": training.task.name,
        "settings": flatten(training.recipe),
        "corrections": training.recipe.corrections(),
        "input_scale": training.network.get_input_scale()._asdict(),
        "data": asdict(store.manifest),
        "constant": training.task.constant(training.task.targets(labels)).tolist(),
        "training_samples": len(labels),
        "people": sorted(set(labels.group.tolist())) if store.manifest.grouped_by == "person" else [],
        "fit": fit,
        "scores": {},
        "code_version": code_version(),
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
    }
    (folder / WEIGHTS).write(weights)
    write_card(folder, card)


def load_model(path: str, device: torch.device | None = None, allow_code: Allowed = ()) -> SavedModel:
    """`allow_code` are the classes that it may import, beside those that the user has named before."""
    folder, card = find_model(path)
    task, data = stored_task(card["settings"], "This model", allow_code), Manifest(**card["data"])
    recipe = build(task.recipe, as_stored(task.recipe, card["settings"]))
    tensors = safetensors.torch.load(read_weights(folder, card))
    seen = SeenFaces.taken_from(tensors)
    with NoRandomWeights():
        network = make_network(task, recipe, data, None)
    if card["corrections"] != recipe.corrections():
        network.undo_corrections()
    _fill(network, tensors, card, f"{path} no longer fits its network, whose code must have changed")
    network.to(device or default_device(), memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
    constant = np.array(card["constant"])
    return SavedModel(
        task=task, recipe=recipe, network=network, data=data, constant=constant, trained_on=seen, card=card
    )


def start_from(network: Network, recipe: Recipe, data: Manifest) -> None:
    """Take a MODEL's weights and input scale. If it gave other outputs, such as other points, the head stays new."""
    path = str(recipe.model.start_from)
    folder, card = find_model(path)
    tensors = safetensors.torch.load(read_weights(folder, card))
    SeenFaces.taken_from(tensors)
    ours, theirs, own = flatten(recipe), as_stored(type(recipe), card["settings"]), network.state_dict()
    other_labels = card["data"]["label_shape"] != data.label_shape or card["data"]["scheme"] != data.scheme
    biases = [len(found["head.bias"]) for found in (own, tensors) if "head.bias" in found]
    if other_labels or len(set(biases)) > 1:
        tensors |= {name: tensor for name, tensor in own.items() if name.startswith("head.") or "." not in name}
    compared = {key for key in ours.keys() & theirs.keys() if key.startswith("model.")} - STARTING_WEIGHTS
    differences = ", ".join(f"{key}={theirs[key]}" for key in sorted(compared) if ours[key] != theirs[key])
    trouble = f"model.start_from={path} is another network. Fix the model.* settings at its values ({differences})"
    _fill(network, tensors, card, trouble)


def _fill(network: Network, tensors: dict[str, torch.Tensor], card: ModelCard, trouble: str) -> None:
    if not card["settings"].get("model.network"):  # a user's own sets its own
        network.set_input_scale(InputScale(**card["input_scale"]))
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        raise UserError(f"{trouble}: {' '.join(str(error).split())[:300]}") from error
