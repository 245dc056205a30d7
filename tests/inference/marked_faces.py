"""Photos whose truth is exact: a head is a coloured spot at each landmark, which a network with no weights finds.

The real detectors and a trained network are in test_real_photos.py. These make the geometry round them testable.
"""

from dataclasses import replace

import cv2
import numpy as np
import torch

from facetasks.gaze.geometry import rotation_matrix
from facetasks.gaze.photos.head_pose import HeadFitter
from facetasks.inference.faces.detectors import Detector
from facetasks.inference.model import Model
from facetasks.landmarks.formats.annotations import tight_box
from facetasks.network import Network

SIZE = 640, 480
MATRIX = np.array([[700, 0, 330], [0, 700, 230], [0, 0, 1.0]])
FITTER = HeadFitter("ibug-68")
HEAD = np.tile(FITTER.face[0], (68, 1))
HEAD[FITTER.numbers] = FITTER.face
SPOTS, SPOT_OF = np.unique(HEAD, axis=0, return_inverse=True)
COLOURS = np.array([(r, g, b) for r in (0, 127, 255) for g in (0, 127, 255) for b in (0, 127, 255)], float)
SKIN, COLOURS = COLOURS[13], COLOURS[[2, 6, 8, 18, 20, 24, 26, 5, 7, 11, 15, 17, 19, 21, 23]]


def landmarks(turn, place):
    return cv2.projectPoints(HEAD, np.array(turn, float), np.array(place, float), MATRIX, None)[0][:, 0]


def photo(*heads):
    """Each head is a rotation vector and a translation."""
    picture = np.zeros((*SIZE[::-1], 3), np.uint8)
    for turn, place in heads:
        points = landmarks(turn, place)
        box, radius = tight_box(points), round(16 * 4.5 * MATRIX[0, 0] / place[2])
        cv2.rectangle(picture, *np.round(box).astype(int).reshape(2, 2).tolist(), SKIN.tolist(), -1)
        for spot, colour in enumerate(COLOURS):
            centre = np.round(16 * points[list(SPOT_OF).index(spot)]).astype(int).tolist()
            cv2.circle(picture, centre, radius, colour.tolist(), -1, cv2.LINE_8, 4)
    return picture


def centre_of(turn, place):
    return rotation_matrix(np.array(turn, float)) @ FITTER.face[:6].mean(axis=0) + place


def write_video(file, frames):
    writer = cv2.VideoWriter(str(file), cv2.VideoWriter.fourcc(*"FFV1"), 30, SIZE)
    for frame in frames:
        writer.write(frame[..., ::-1])
    writer.release()
    return file


class Blobs(Detector):
    """Its boxes are a little off, as a detector's are."""

    name, longest_side, to_tight = "blobs", 640, (-0.1, -0.12, 1.04, 1.1)
    runs = 0

    def _find(self, image, longest_side):
        Blobs.runs += 1
        return self._scaled(image, longest_side)

    def _engine(self):
        return None

    def _run(self, engine, picture):
        return cv2.connectedComponentsWithStats((picture.max(axis=2) > 20).astype(np.uint8))[2][1:, :4]


class Spots(Network):
    def features(self, images):
        colours = (images * self.pixel_std + self.pixel_mean).permute(0, 2, 3, 1) * 255
        distances = torch.cdist(colours.flatten(1, 2), torch.tensor(COLOURS, dtype=torch.float32)[None])
        weights = (distances < 30).float().mT.unflatten(2, images.shape[2:]) + 1e-9
        steps = (torch.arange(images.shape[2]) + 0.5) / images.shape[2]
        spots = torch.stack([weights.sum(2) @ steps, weights.sum(3) @ steps], 2) / weights.sum((2, 3))[..., None]
        return spots[:, SPOT_OF]

    def read_out(self, features):
        return features

    decode = read_out
    adapt = move_targets = loss = None


def spot_model(saved):
    """From any saved model of 68 points with tight boxes."""
    settings = saved.recipe.model.model_copy(update={"image_size": 128})
    recipe, data = saved.recipe.model_copy(update={"model": settings}), replace(saved.data, size=128, side=192)
    return Model(replace(saved, network=Spots(), recipe=recipe, data=data))
