"""What a fit starts from, told without loading torch."""

from functools import lru_cache
from pathlib import Path

from facetasks.config import Recipe, is_weights_file
from facetasks.errors import UserError
from facetasks.models.card import find_model
from facetasks.models.own_code import is_import_path, source_identity
from facetasks.storage.location import Location, wrap_io_errors
from facetasks.task import Task
from facetasks.versioning import digest, file_digest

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
    if not is_weights_file(source):
        return None
    location = Location.parse(source)
    with wrap_io_errors(location):
        if not location.exists():
            raise UserError(f"model.pretrained: there is no file {source}.")
        return location.on_disk()


def starting_point(task: Task, recipe: Recipe) -> str | None:
    """Changes whenever the starting weights do, their input scale, or the source of a user's own task or network."""
    source = weights_source(task, recipe)
    if recipe.model.start_from:
        source = find_model(recipe.model.start_from)[1]["weights_sha256"]
    elif source and (file := weights_file(source)):
        state = file.stat()
        source = _digest_once(file, state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns)
    if recipe.model.has_own_input_scale:
        source = digest(source, recipe.model.input_scale)
    return digest(source, code) if (code := own_code_of(recipe)) else source


def own_code_of(recipe: Recipe) -> list[str]:
    """A hash of the source of each of the user's own classes that it names."""
    return [source_identity(str(path)) for path in (recipe.task, recipe.model.network) if is_import_path(path)]


@lru_cache
def _digest_once(file: Path, *state: int) -> str:
    """A warm worker asks at every fit. The change time moves even when a copy restores the modification time."""
    return file_digest(file)
