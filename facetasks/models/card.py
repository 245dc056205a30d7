"""A MODEL's files, read without torch: the weights as safetensors, and all else that they need as JSON."""

import hashlib
from collections.abc import Iterable
from typing import Any

import safetensors.numpy

from facetasks.errors import UserError
from facetasks.input_scale import IMAGENET
from facetasks.models.seen import SeenFaces
from facetasks.storage.location import Location, wrap_io_errors
from facetasks.versioning import dump_versioned, load_versioned

FORMAT_VERSION = 4
CARD, WEIGHTS = "model.json", "model.safetensors"
ModelCard = dict[str, Any]
_trained_on: dict[str, SeenFaces] = {}  # by the weights' hash


def find_model(path: str) -> tuple[Location, ModelCard]:
    """`path` may also be the folder that `train` wrote to, or a model as MLflow keeps it."""
    root = Location.parse(path)
    with wrap_io_errors(root):
        for folder in (root, root / "model", root / "data/model"):
            if (folder / CARD).exists():
                return folder, _upgraded(load_versioned((folder / CARD).read(), FORMAT_VERSION, folder / CARD))
    raise UserError(f"{path} is not a model: it has no {CARD}. `train` leaves one in <storage>/<name>/model.")


def _upgraded(card: ModelCard) -> ModelCard:
    """Format 1 has neither of these."""
    return {"input_scale": IMAGENET._asdict(), "corrections": []} | card


def write_card(folder: Location, card: ModelCard) -> None:
    (folder / CARD).write(dump_versioned(card, FORMAT_VERSION))


def read_weights(folder: Location, card: ModelCard) -> bytes:
    with wrap_io_errors(folder):
        weights = (folder / WEIGHTS).read()
    if hashlib.sha256(weights).hexdigest() != card["weights_sha256"]:
        raise UserError(f"{folder / WEIGHTS} is damaged: it is not the file that {CARD} describes.")
    return weights


def may_be_the_same(trained: Iterable[str], scored: Iterable[str]) -> bool:
    """Of people who are known only by their names: another preparation of a dataset has other images."""
    first, second = set(trained), set(scored)
    return bool(first and second) and (first <= second or second <= first)


def trained_on(path: str) -> SeenFaces:
    """Remembered, since every fit that starts from a MODEL asks, and it takes reading all the weights."""
    folder, card = find_model(path)
    if (version := card["weights_sha256"]) not in _trained_on:
        _trained_on[version] = SeenFaces.taken_from(safetensors.numpy.load(read_weights(folder, card)))
    return _trained_on[version]
