"""The 300w test faces, and larger pictures made of them."""

import cv2
import numpy as np

from facetasks.catalog import TASKS, open_data
from facetasks.landmarks.metrics import normalised_errors
from facetasks.landmarks.schemes import IBUG_68


def held_out_faces(data):
    """Their labels, and their photos in RGB."""
    store = open_data(str(data / "300w"), TASKS["landmarks"], 0)
    labels = store.labels[store.labels.rows_in("test")]
    return labels, [cv2.imread(str(data / "300w" / name), cv2.IMREAD_COLOR_RGB) for name in labels.name]


def points_of(table):
    return table.loc[:, "x0":].to_numpy().reshape(len(table), 68, 2)


def nme(points, truth):
    return normalised_errors(points, truth, IBUG_68.outer_eye_corners)


def backdrop(data, rng, size):
    """Real clutter with no face: tiles from the side of a room."""
    rooms = sorted(data.glob("pointing04-photos/*.jpg"))
    strips = [cv2.imread(str(rooms[room]), cv2.IMREAD_COLOR_RGB)[:, :48] for room in rng.integers(len(rooms), size=8)]
    return cv2.resize(np.hstack(strips), size)


def paste(picture, photo, scale, corner):
    """Returns the function that takes the photo's points to the picture's."""
    small = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    picture[corner[1] : corner[1] + small.shape[0], corner[0] : corner[0] + small.shape[1]] = small
    return lambda points: (points + 0.5) * scale - 0.5 + corner
