"""The error from exact boxes, and from moved ones:"""

import numpy as np

from benchmarks.photos.faces import held_out_faces, nme, points_of

SHARE = 0.1


def measure(model, options):
    labels, photos = held_out_faces(options.data)
    centre, side = (labels.box[:, :2] + labels.box[:, 2:]) / 2, labels.box[:, 2:] - labels.box[:, :2]
    rng = np.random.default_rng(0)
    angles, signs = rng.uniform(0, 2 * np.pi, len(labels)), rng.choice([-1, 1], (len(labels), 1))
    middle = centre + SHARE * side * np.column_stack([np.cos(angles), np.sin(angles)])
    reach = side * (1 + SHARE * signs) / 2
    moved = np.hstack([middle - reach, middle + reach])
    print(f"| NME | Exact boxes | A full 10% away, and 10% in size | Change |\n|{'---|' * 4}")
    for name, crop in (("--crop box", "box"), ("Refined", None)):
        errors = (nme(points_of(model.predict(photos, b, crop=crop)), labels.label) for b in (labels.box, moved))
        exact, inexact = map(np.mean, errors)
        print(f"| {name} | {exact:.3f} | {inexact:.3f} | {inexact / exact - 1:+.1%} |", flush=True)
