"""The fits of an earlier release that must be trained again, and what to tell the user of them."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from typing import Any

from facetasks.config import DEFAULT_BACKBONE, Recipe, as_stored, build, flatten
from facetasks.results.manifest import SweepManifest
from facetasks.results.records import Record
from facetasks.results.snapshot import Row
from facetasks.search.space.space import Space

SINCE_0_3 = ("model.drop_path", "model.tcam.global_attention")
CHANGED_IN_SPACES = ("train.warmup",)  # of the bundled ones


def is_trusted(record: Record) -> bool:
    """Whether it stands for its key. Before 0.3.0, code compiled for one placement of TCAM could serve another."""
    return record.device == "cpu" or not _had_hooked_blocks(record.settings)


def _had_hooked_blocks(settings: Mapping[str, Any]) -> bool:
    if not settings.get("model.tcam.stages") or "model.tcam.global_attention" in settings:
        return False
    return not _is_resnet(settings["model.backbone"].partition(".")[0])


@cache
def _is_resnet(architecture: str) -> bool:
    if architecture == DEFAULT_BACKBONE:  # without loading torch
        return True
    import timm
    import torch

    with torch.device("meta"):
        return timm.is_model(architecture) and isinstance(timm.create_model(architecture), timm.models.ResNet)


def outdated_fits(earlier: SweepManifest, space: Space, reused: Collection[str]) -> Iterator[str]:
    """`reused` are the keys of the fits whose records still match."""
    unmatched = Counter(earlier.rows[row].id for key, (row, _) in earlier.fits.items() if key not in reused)
    if not unmatched or earlier.task != space.base.recipe.task:
        return
    reasons: Counter[str | None] = Counter()
    today = flatten(space.base.recipe)
    for row in earlier.rows:
        if row.id in unmatched and row.settings.keys() < today.keys():  # its release had fewer settings
            reasons[_reason(row, space.task.recipe, today)] += unmatched[row.id]
    for reason, fits in reasons.items():
        if reason:
            yield f"{fits} of this sweep's fits no longer match, since an earlier release trained them {reason}"


def _reason(row: Row, kind: type[Recipe], today: dict[str, object]) -> str | None:
    settings = as_stored(kind, row.settings)
    recipe = build(kind, settings)
    is_before_0_3 = any(key in today and key not in row.settings for key in SINCE_0_3)
    if is_before_0_3 and (corrections := recipe.corrections()):
        return f"with faulty {' and '.join(corrections)}."
    if is_before_0_3 and recipe.model.has_own_input_scale:
        return "on ImageNet's input scale, which is not their backbone's."
    if _had_hooked_blocks(row.settings):
        return "on a GPU, where TCAM blocks could be left out of this backbone."
    moved = [key for key in today if key not in row.settings or (key in CHANGED_IN_SPACES and key not in row.params)]
    changed = " ".join(f"{key}={settings[key]}" for key in moved if settings[key] != today[key])
    return f"with {changed}. Their records stay, and CHANGELOG.md says how to go on from them." if changed else None
