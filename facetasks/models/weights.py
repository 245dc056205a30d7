"""The weights that a backbone starts from."""

from pathlib import Path

from facetasks.config import Recipe
from facetasks.errors import UserError
from facetasks.models.hub import hub_file
from facetasks.models.pretrained import weights_file, weights_source
from facetasks.task import Task


def starting_weights(task: Task, recipe: Recipe) -> Path | None:
    """A safetensors file on this machine, downloaded if it has to be."""
    source = weights_source(task, recipe)
    if source is None:
        return None
    return weights_file(source) or _download(source)


def _download(name: str) -> Path:
    import timm

    try:
        config = timm.models.get_pretrained_cfg(name, allow_unregistered=False)
    except RuntimeError:
        config = None
    if config is None or not config.hf_hub_id:
        raise UserError(f"model.pretrained={name} is neither a .safetensors file nor weights that timm knows.")
    try:
        return hub_file(config.hf_hub_id, "model.safetensors")
    except OSError as error:
        raise UserError(
            f"Cannot download the weights {name} ({error}). Set model.pretrained to a .safetensors file, or to false."
        ) from error
