"""The test faces, each pasted into a larger picture at 48 to 480 px across, and predicted with no boxes:

A face is found if a row's box overlaps its own by half. The errors are of the found faces alone, on both sides.
Other rows include the parts of other people that the photos hold.
"""

import time

import numpy as np

from benchmarks.photos.faces import backdrop, held_out_faces, nme, paste, points_of
from facetasks.inference.faces.detectors import overlap

SIZES, FACE_SIDES = [(640, 480), (1280, 720), (1080, 1920)], (48, 480)


def pictures(data):
    labels, photos = held_out_faces(data)
    rng = np.random.default_rng(0)
    for points, box, photo in zip(labels.label, labels.box, photos, strict=True):
        size, own = np.array(SIZES[rng.integers(len(SIZES))]), np.array(photo.shape[1::-1])
        scale = min(np.exp(rng.uniform(*np.log(FACE_SIDES))) / (box[2] - box[0]), 0.98 * (size / own).min())
        picture = backdrop(data, rng, size.tolist())
        move = paste(picture, photo, scale, rng.integers(size - np.ceil(own * scale)))
        yield picture, move(points), move(box.reshape(2, 2)).ravel()


def measure(model, options):
    images, truth, boxes = zip(*pictures(options.data), strict=True)
    truth, boxes = np.array(truth), np.array(boxes)
    exact = nme(points_of(model.predict(images, boxes, crop="box")), truth)
    print(f"| Detector | Found, of {len(images)} | Other rows | NME | From exact boxes | Change | Seconds |")
    print(f"|{'---|' * 7}")
    for name, detector in (("yunet", options.yunet), ("cascade", "cascade")):
        start = time.perf_counter()
        table = model.predict(images, detector=detector).copy()
        seconds = time.perf_counter() - start
        table.insert(1, "fit", overlap(table.loc[:, "left":"bottom"].to_numpy(), boxes[table["image"]]))
        found = table[table["fit"] >= 0.5].sort_values("fit").groupby("image").tail(1)
        ours, theirs = nme(points_of(found), truth[found["image"]]).mean(), exact[found["image"]].mean()
        counts = f"{len(found)} ({len(found) / len(images):.1%}) | {len(table) - len(found)}"
        errors = f"{ours:.3f} | {theirs:.3f} | {ours / theirs - 1:+.1%}"
        print(f"| {name} | {counts} | {errors} | {seconds:.0f} |", flush=True)
