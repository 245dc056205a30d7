"""The pictures that show faces: predictions on them, and feature maps."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from facetasks.catalog import task_named
from facetasks.data.contact_sheet import MARK, draw_marks, plain_tile
from facetasks.data.store import Rows, Store, subset_rows
from facetasks.exhibits import Evidence, Exhibit, Note, Picture, Predictions
from facetasks.exhibits.plotting import clipped, panels, png, wrapped
from facetasks.results.folder import SweepFolder

ACROSS, MAX_LINES, MAPPED_NETWORKS = 6, 8, 3
COLOURS = "Green is the label, and pink the prediction."
PREDICTED = (255, 40, 200)


def best_and_worst(evidence: Evidence) -> Iterator[Exhibit]:
    model = evidence.models[0]
    once = _first_seed(model)
    order, across = np.argsort(once.error), min(ACROSS, len(once.row))
    figure, axes = panels(across, 2, height=4.1)
    _draw_faces(axes, evidence, once[np.concatenate([order[:across], order[::-1][:across]])], with_names=True)
    yield Picture(
        name="best-and-worst",
        title="The best faces, and below them the worst",
        note=f"For {model.name}, on faces that it did not train on. {COLOURS}",
        png=png(figure),
        shows_faces=True,
    )


def by_subset(evidence: Evidence) -> Iterator[Exhibit]:
    """The TCAM paper's Figure 4."""
    once = _first_seed(evidence.models[0])
    if not (subsets := dict(list(subset_rows(once.subset).items())[:MAX_LINES])):
        return
    figure, lines = _lines_of_faces(list(subsets))
    for axes, rows in zip(lines, subsets.values(), strict=True):
        _draw_faces(axes, evidence, once[rows[_easy_to_hard(once.error[rows])]])
    yield Picture(
        name="faces-by-subset",
        title="Faces by subset",
        note=f"For {once.name}, at even steps from each subset's best face to its worst. {COLOURS}",
        png=png(figure),
        shows_faces=True,
    )


def under_variants(evidence: Evidence, models: list[Predictions]) -> Iterator[Exhibit]:
    """The TCAM paper's Figures 8 and 9. The models were scored on the same samples."""
    if len(models := [_first_seed(model) for model in models[:MAX_LINES]]) < 2:
        return
    chosen = _easy_to_hard(np.mean([model.error for model in models], axis=0))
    figure, lines = _lines_of_faces([model.name for model in models])
    for axes, model in zip(lines, models, strict=True):
        _draw_faces(axes, evidence, model[chosen])
    yield Picture(
        name="same-faces",
        title="The same faces under each model",
        note=f"At even steps from the easiest face to the hardest, by all the models' mean error. {COLOURS}",
        png=png(figure),
        shows_faces=True,
    )


def _first_seed(model: Predictions) -> Predictions:
    """In the store's order."""
    return model[np.unique(model.row, return_index=True)[1]]


def _easy_to_hard(errors: Any) -> Rows:
    return np.argsort(errors)[np.unique(np.linspace(0, len(errors) - 1, ACROSS).round().astype(int))]


def _lines_of_faces(names: list[str]) -> tuple[Any, list[list[Any]]]:
    figure, axes = panels(ACROSS, len(names), height=1.8 * len(names))
    lines = [axes[start : start + ACROSS] for start in range(0, len(axes), ACROSS)]
    for name, (first, *_) in zip(names, lines, strict=True):
        first.annotate(wrapped(name, 22), (-0.04, 0.5), xycoords="axes fraction", rotation=90, ha="right", va="center")
    for panel in axes:
        panel.set_axis_off()
    return figure, lines


def _draw_faces(axes: list[Any], evidence: Evidence, shown: Predictions, with_names: bool = False) -> None:
    store, task, box_share = evidence.store(), task_named(shown.settings["task"]), evidence.data.box_share
    labels = store.labels[shown.row]
    truth, predicted = task.marks(labels), task.marks(replace(labels, label=shown.predicted))
    for index, (panel, crop) in enumerate(zip(axes, store.images(shown.row), strict=False)):
        tile = plain_tile(crop)
        draw_marks(tile, truth[index], box_share, MARK)
        draw_marks(tile, predicted[index], box_share, PREDICTED)
        name = f"\n{clipped(shown.sample[index], 24)}" if with_names else ""
        _show(panel, tile, f"{shown.error[index]:.2f} {task.unit}{name}")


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
