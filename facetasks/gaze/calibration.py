"""What a few labelled samples of a new person would gain, by removing that person's mean offset."""

import numpy as np

from facetasks.exhibits import Predictions
from facetasks.gaze.geometry import angular_error

SAMPLE_COUNTS = (1, 3, 5, 9)
DRAWS = 20


def calibrated_error(person: Predictions, samples: int) -> float | None:
    """Of one person in one fit, on the samples that did not calibrate. None if there are no others."""
    # A dataset's list may name an image twice. Its repeat must not be scored after it has calibrated.
    _, first, image = np.unique(np.char.partition(person.sample, "#")[:, 0], return_index=True, return_inverse=True)
    if len(first) <= samples:
        return None
    rng = np.random.default_rng(0)
    errors = []
    for _ in range(DRAWS):
        chosen = rng.choice(len(first), samples, replace=False)
        offset = (person.predicted - person.truth)[first[chosen]].mean(axis=0)
        others = ~np.isin(image, chosen)
        errors.append(angular_error(person.predicted[others] - offset, person.truth[others]).mean())
    return float(np.mean(errors))
