"""What `model.pretrained` names, told without loading torch."""

from pathlib import Path

from facetasks.config import Recipe
from facetasks.errors import UserError
from facetasks.storage import Location, reaching
from facetasks.task import Task
from facetasks.versioning import file_digest

PICKLES = (".pt", ".pth", ".bin", ".ckpt", ".pkl", ".tar")


def weights_source(task: Task, recipe: Recipe) -> str | None:
    """A timm name, a file, or None for random weights."""
    pretrained = recipe.model.pretrained
    return task.default_weights(recipe) if pretrained is True else pretrained or None


def weights_file(source: str) -> Path | None:
    """The file that `source` names, or None if it is a timm name."""
    if source.lower().endswith(PICKLES):
        raise UserError(
            f"model.pretrained={source} is a pickle, which can run code when it is opened. "
            "Save its state dict with safetensors.torch.save_file, and name that file."
        )
    if not source.lower().endswith(".safetensors"):
        return None
    location = Location.parse(source)
    with reaching(location):
        if not location.exists():
            raise UserError(f"model.pretrained: there is no file {source}.")
        return location.on_disk()


def weights_identity(source: str | None) -> str | None:
    """Changes whenever the weights do."""
    file = weights_file(source) if source else None
    return file_digest(file) if file else source
