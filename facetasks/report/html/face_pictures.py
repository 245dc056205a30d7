"""The pictures that show faces: the best and worst predictions, and feature maps."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from facetasks.catalog import task_named
from facetasks.data.contact_sheet import MARK, draw_marks, plain_tile
from facetasks.data.store import Rows, Store
from facetasks.exhibits import Evidence, Exhibit, Note, Picture, Predictions
from facetasks.exhibits.plotting import clipped, panels, png
from facetasks.results.folder import SweepFolder

ACROSS, MAPPED_NETWORKS = 6, 3
PREDICTED = (255, 40, 200)


def best_and_worst(evidence: Evidence) -> Iterator[Exhibit]:
    model, store = evidence.models[0], evidence.store()
    task, box_share = task_named(evidence.models[0].settings["task"]), evidence.data.box_share
    once = model[np.unique(model.row, return_index=True)[1]]  # of the first seed
    order, across = np.argsort(once.error), min(ACROSS, len(once.row))
    shown = once[np.concatenate([order[:across], order[::-1][:across]])]
    labels = store.labels[shown.row]
    truth, predicted = task.marks(labels), task.marks(replace(labels, label=shown.predicted))
    figure, axes = panels(across, 2, height=4.1)
    for index, (panel, crop) in enumerate(zip(axes, store.images(shown.row), strict=True)):
        tile = plain_tile(crop)
        draw_marks(tile, truth[index], box_share, MARK)
        draw_marks(tile, predicted[index], box_share, PREDICTED)
        _show(panel, tile, f"{shown.error[index]:.2f} {task.unit}\n{clipped(shown.sample[index], 24)}")
    yield Picture(
        name="best-and-worst",
        title="The best faces, and below them the worst",
        note=f"For {model.name}, on faces that it did not train on. Green is the label, and pink the prediction.",
        png=png(figure),
        shows_faces=True,
    )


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
        maps = _activations(weights.url, store, rows)
        figure, axes = panels(ACROSS, len(maps), height=1.7 * len(maps))
        for index, panel in enumerate(axes):
            layer, face = divmod(index, ACROSS)
            title, images = list(maps.items())[layer]
            _show(panel, images[face], "" if face else title)
        yield Picture(
            name=f"feature-maps-{number}",
            title=f"Feature maps of {model.name}",
            note="The mean absolute activation over a layer's channels, on held-out faces. Brighter is stronger.",
            png=png(figure),
            shows_faces=True,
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


def _show(panel: Any, image: Any, title: str) -> None:
    panel.imshow(image, cmap="magma")
    panel.set_title(title, fontsize=8)
    panel.set_axis_off()
