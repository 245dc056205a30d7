"""The pictures that show faces: predictions on them, and feature maps."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from facetasks.catalog import task_named
from facetasks.data.contact_sheet import MARK, TILE, draw_marks, plain_tile
from facetasks.data.store import Rows, Store, subset_rows
from facetasks.exhibits import Evidence, Exhibit, Gallery, Note, Predictions, Tile
from facetasks.results.folder import SweepFolder
from facetasks.task import Floats

ACROSS, MAX_LINES, MAPPED_NETWORKS = 6, 8, 3
COLOURS = "Green is the label, and pink the prediction."
PREDICTED = (255, 40, 200)
ARROW_REACH = 0.47  # of a tile, from its centre
JPEG_QUALITY = 88


def best_and_worst(evidence: Evidence) -> Iterator[Exhibit]:
    once = _first_seed(evidence.models[0])
    order = np.argsort(once.error)
    yield _gallery(
        evidence,
        {"The best": once[_in_turn(order, once.group)], "The worst": once[_in_turn(order[::-1], once.group)]},
        name="best-and-worst",
        title="The best faces, and below them the worst",
        note=f"For {once.name}, on faces that it did not train on: one of each {evidence.data.grouped_by} in turn.",
    )


def _in_turn(order: Rows, groups: Any) -> Rows:
    """The first few of `order`, with no group's second before every group's first."""
    seen, turns = Counter[str](), []
    for group in groups[order].tolist():
        seen[group] += 1
        turns.append(seen[group])
    return order[np.sort(np.argsort(turns, kind="stable")[:ACROSS])]


def by_subset(evidence: Evidence) -> Iterator[Exhibit]:
    """The TCAM paper's Figure 4."""
    once = _first_seed(evidence.models[0])
    if not (subsets := dict(list(subset_rows(once.subset).items())[:MAX_LINES])):
        return
    yield _gallery(
        evidence,
        {name: once[rows[_easy_to_hard(once.error[rows])]] for name, rows in subsets.items()},
        name="faces-by-subset",
        title="Faces by subset",
        note=f"For {once.name}, at even steps from each subset's best face to its worst.",
    )


def under_variants(evidence: Evidence, models: list[Predictions]) -> Iterator[Exhibit]:
    """The TCAM paper's Figures 8 and 9. The models were scored on the same samples."""
    if len(models := [_first_seed(model) for model in models[:MAX_LINES]]) < 2:
        return
    chosen = _easy_to_hard(np.mean([model.error for model in models], axis=0))
    yield _gallery(
        evidence,
        {model.name: model[chosen] for model in models},
        name="same-faces",
        title="The same faces under each model",
        note="At even steps from the easiest face to the hardest, by all the models' mean error.",
    )


def _first_seed(model: Predictions) -> Predictions:
    """In the store's order."""
    return model[np.unique(model.row, return_index=True)[1]]


def _easy_to_hard(errors: Any) -> Rows:
    return np.argsort(errors)[np.unique(np.linspace(0, len(errors) - 1, ACROSS).round().astype(int))]


def _gallery(evidence: Evidence, rows: dict[str, Predictions], name: str, title: str, note: str) -> Gallery:
    store, task, box_share = evidence.store(), task_named(evidence.models[0].settings["task"]), evidence.data.box_share
    marks = {}
    for heading, shown in rows.items():
        labels = store.labels[shown.row]
        marks[heading] = np.stack([task.marks(labels), task.marks(replace(labels, label=shown.predicted))], axis=1)
    scale = arrow_scale(np.concatenate(list(marks.values())), box_share)

    def tile(crop: Any, lines: Floats, sample: str, error: float) -> Tile:
        picture, start = plain_tile(crop), lines[..., :1, :]
        for own, colour in zip(start + (lines - start) * scale, (MARK, PREDICTED), strict=True):
            draw_marks(picture, own, box_share, colour)
        return Tile(jpeg=_jpeg(picture), sample=sample, error=error)

    tiles = {
        heading: list(map(tile, store.images(own.row), marks[heading], own.sample.tolist(), own.error.tolist()))
        for heading, own in rows.items()
    }
    return Gallery(name=name, title=title, note=f"{note} {COLOURS}", unit=task.unit, rows=tiles)


def arrow_scale(marks: Floats, box_share: float) -> float:
    """What shortens all the arrows alike, so that the longest ends inside its tile. A dot has no length."""
    lengths = np.abs(marks[..., 1, :] - marks[..., 0, :]) * box_share
    return ARROW_REACH / float(np.nanmax(lengths, initial=ARROW_REACH))


def feature_maps(folder: SweepFolder, evidence: Evidence) -> Iterator[Exhibit]:
    """The gaze paper's Figures 8 and 9, for the best configuration of each kind of network."""
    if not evidence.models[0].settings["search.keep_weights"]:
        yield Note("There are no feature maps: search.keep_weights=0 keeps no weights.")
        return
    kinds: dict[tuple[str, str], Predictions] = {}
    for model in evidence.comparable[: evidence.models[0].settings["search.keep_weights"]]:
        kinds.setdefault((model.settings["model.name"], model.settings["model.backbone"]), model)
    store = evidence.store()
    for number, model in enumerate(list(kinds.values())[:MAPPED_NETWORKS], 1):
        held_out, weights = model.row[model.fit == model.fit[0]], folder.fits.weights(model.fit[0])
        if not weights.exists():
            yield Note(f"There are no feature maps of {model.name}: its weights are not in {weights}.", missing=True)
            continue
        rows = held_out[np.linspace(0, len(held_out) - 1, ACROSS).astype(int)]
        if len(maps := _activations(weights.url, store, rows)) == 1:  # it shows no layer, as a ViT does not
            continue
        samples = store.labels.name[rows].tolist()
        yield Gallery(
            name=f"feature-maps-{number}",
            title=f"Feature maps of {model.name}",
            note="The mean absolute activation over a layer's channels, on held-out faces. Brighter is stronger.",
            rows={
                title: [
                    Tile(jpeg=_jpeg(_map_tile(own)), sample=name) for own, name in zip(images, samples, strict=True)
                ]
                for title, images in maps.items()
            },
        )


def _activations(weights: str, store: Store, rows: Rows) -> dict[str, Any]:
    import torch

    from facetasks.data.augment import plain_view
    from facetasks.training.saved_model import load_model

    model = load_model(weights, torch.device("cpu"))
    images = plain_view(torch.from_numpy(store.images(rows)), store.manifest.box_share, model.recipe.model.image_size)
    maps = {"input": images.permute(0, 2, 3, 1).clamp(0, 1).numpy()}
    for title, layer in model.network.shown_layers().items():
        layer.register_forward_hook(lambda _, __, out, title=title: maps.update({title: out.abs().mean(1).numpy()}))
    with torch.no_grad():
        model.network(images)
    return maps


def _map_tile(image: Floats) -> Any:
    """Of an input, in 0-1, or of a map, whose cells stay square."""
    if image.ndim == 3:
        return plain_tile((image * 255).astype(np.uint8))
    levels = (255 * (image - image.min()) / max(float(np.ptp(image)), 1e-12)).astype(np.uint8)
    cells = cv2.resize(levels, (TILE, TILE), interpolation=cv2.INTER_NEAREST)
    return cv2.applyColorMap(cells, cv2.COLORMAP_MAGMA)[..., ::-1]


def _jpeg(picture: Any) -> bytes:
    return cv2.imencode(".jpg", picture[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()
