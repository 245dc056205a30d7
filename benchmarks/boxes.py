"""How a landmark model's error on photos depends on their boxes.

usage: python -m benchmarks.boxes MODEL DATASET
It predicts the test photos of a raw dataset from the true boxes, and from boxes that are moved and scaled.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import facetasks
from facetasks.catalog import open_data

SHARE = 0.1


def main(model_path, data):
    model = facetasks.load_model(model_path)
    store = open_data(data, model.saved.task, model.saved.recipe.model.image_size)
    labels = store.labels[store.labels.rows_in("test")]
    photos = [Path(data, name).resolve() for name in labels.name]
    centre, side = (labels.box[:, :2] + labels.box[:, 2:]) / 2, labels.box[:, 2:] - labels.box[:, :2]

    def error(shift, scale):
        middle, reach = centre + shift * side, side * (1 + scale) / 2
        boxes = zip(photos, np.hstack([middle - reach, middle + reach]), strict=True)
        with tempfile.NamedTemporaryFile("w", suffix=".csv") as file:
            rows = (f'"{photo}",{",".join(map(str, box))}' for photo, box in boxes)
            print("image,left,top,right,bottom", *rows, sep="\n", file=file, flush=True)
            points = model.predict(photos, file.name).loc[:, "x0":].to_numpy().reshape(labels.label.shape)
        task = model.saved.task
        in_box = (points - labels.box[:, None, :2]) / side[:, None]
        return task.errors(in_box, labels, store.manifest.convention).mean()

    print(f"{'evaluate':36} {model.evaluate(store.path)['score']:.3f}")
    print(f"{'predict, the same boxes':36} {(exact := error(0, 0)):.3f}")
    rng = np.random.default_rng(0)
    amounts, angles = rng.uniform(-SHARE, SHARE, (len(labels), 3)), rng.uniform(0, 2 * np.pi, len(labels))
    ways = {
        "up to 10% on each axis and in size": (amounts[:, :2], amounts[:, 2:]),
        "a full 10% away, and 10% in size": (
            SHARE * np.column_stack([np.cos(angles), np.sin(angles)]),
            SHARE * np.sign(amounts[:, 2:]),
        ),
    }
    for name, (shift, scale) in ways.items():
        print(f"{name:36} {(moved := error(shift, scale)):.3f}  {moved / exact - 1:+.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
