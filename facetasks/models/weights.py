"""The weights that a backbone starts from."""

import os
from pathlib import Path

from facetasks.config import Recipe
from facetasks.errors import UserError
from facetasks.models.pretrained import weights_file, weights_source
from facetasks.task import Task


def starting_weights(task: Task, recipe: Recipe) -> Path | None:
    """A safetensors file on this machine, downloaded if it has to be."""
    source = weights_source(task, recipe)
    if source is None:
        return None
    return weights_file(source) or _download(source)


def _download(name: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import timm
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        config = timm.models.get_pretrained_cfg(name, allow_unregistered=False)
    except RuntimeError:
        config = None
    if config is None or not config.hf_hub_id:
        raise UserError(f"model.pretrained={name} is neither a .safetensors file nor weights that timm knows.")
    place = config.hf_hub_id, "model.safetensors"
    if isinstance(known := try_to_load_from_cache(*place), str):  # asks no server
        return Path(known)
    try:
        return Path(hf_hub_download(*place))
    except Exception as error:  # the hub's client raises its HTTP library's errors as well as its own
        raise UserError(
            f"Cannot download the weights {name} ({type(error).__name__}). "
            "Set model.pretrained to a .safetensors file, or to false."
        ) from error
