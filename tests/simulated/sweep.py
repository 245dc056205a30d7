"""A made-up gaze sweep of any size: its data, its settings, and the fits' scores."""

import numpy as np

from facetasks.data.store import Labels, finish_store, write_images
from facetasks.gaze.geometry import ROTATION_ONLY
from facetasks.results.records import Epoch
from facetasks.search.space.space import load_space
from tests.simulated.driving import finished
from tests.simulated.score_tables import PERSON_ERRORS, USUAL_NOISE

HARDNESS = PERSON_ERRORS["mpii"]
PEOPLE = len(HARDNESS)
CHUNK = 256


def write_store(folder, people, faces, side=16):
    """`faces` crops of noise for each person."""
    folder.mkdir(parents=True)
    rng, count = np.random.default_rng(0), people * faces
    group = np.repeat([f"p{person:02}" for person in range(people)], faces)
    labels = Labels(
        name=np.char.add(group, [f"/{row}" for row in range(count)]),
        group=group,
        split=np.full(count, "train"),
        subset=np.full(count, ""),
        label=rng.normal(0, 0.15, (count, 2)),
        box=np.zeros((count, 4)),
        image_hash=np.arange(count),
    )
    sizes = (min(CHUNK, count - start) for start in range(0, count, CHUNK))
    pixels = write_images(folder, (rng.integers(256, size=(n, side, side, 3), dtype=np.uint8) for n in sizes), side)
    about = {"format": "noise", "convention": ROTATION_ONLY, "crop_rule": "none", "synthetic": True}
    finish_store(folder, labels, pixels, task="gaze", size=side, side=side, **about)
    return folder


def overrides(store, storage, configurations, epochs):
    """For the bundled `gaze` space."""
    sizes = [f"search.max_configs={configurations}", f"train.epochs={epochs}"]
    return [f"data={store}", f"storage={storage}", "model.pretrained=false", "report.faces=false", *sizes]


def grid(rates, backbone_rates):
    """Overrides that make the space a grid of these many rates, by its seven window sizes."""
    axes = {"lr": np.geomspace(5e-5, 2e-3, rates), "backbone_lr": np.geomspace(2e-5, 1e-3, backbone_rates)}
    return [f"space.train.{key}=[{','.join(f'{rate:.2e}' for rate in axis)}]" for key, axis in axes.items()]


def quality(settings):
    """A configuration's error without noise, as a multiple of the best one's."""
    rates = np.log10([settings["train.lr"] / 4e-4, settings["train.backbone_lr"] / 1e-4])
    return float(1 + rates**2 @ [0.3, 0.1] + 0.03 * abs(settings["model.window_size"] - 2))


def reports(fit):
    """What a fit would report after each epoch. The last is its record."""
    rng = np.random.default_rng(int(fit.key, 16))

    def score_on(person):
        return HARDNESS[int(person[1:])] * quality(fit.settings) * rng.lognormal(0, np.mean(USUAL_NOISE))

    record = finished(fit, score_on, [f"p{person:02}" for person in range(PEOPLE)])
    for number in range(1, fit.epochs + 1):
        epoch = Epoch(loss=1 / number, score=record.score * (2 - number / fit.epochs))
        fit = fit.replace(curve=[*fit.curve, epoch], epochs_done=number)
        yield fit if number < fit.epochs else record.replace(curve=fit.curve, epochs_done=number)


def study(store, storage, kind, epochs=1):
    """The spaces of three sweeps: searches of unlike sizes, or the gaze paper's, which share fits."""
    common = [f"data={store}", f"storage={storage}", "model.pretrained=false", "study=simulated"]
    if kind == "paper":
        names = [f"paper-gaze-{part}" for part in ("windows", "people", "ablation")]
        return [load_space(name, [*common, f"train.epochs={epochs}"]) for name in names]
    sizes = enumerate((30, 16, 8), epochs)  # other epochs make other fits
    return [
        load_space("gaze", [*common, f"name=s{n}", f"search.max_configs={n}", f"train.epochs={e}"]) for e, n in sizes
    ]
