"""A head's pose from its landmarks, by fitting a generic face.

The face is in mm, with the camera's axes when it looks straight ahead. Its eye and mouth corners are those of
MPIIGaze's model, so that distances and centres agree with that dataset's. The rest are round figures for an adult.
"""

from dataclasses import dataclass

import numpy as np

from facetasks.errors import UserError
from facetasks.gaze.geometry import rotation_matrix, to_angles
from facetasks.gaze.normalise import Camera
from facetasks.task import Floats

SCHEMES = ("ibug-68", "wflw-98", "cofw-29")
# Each point on the image's left, then its number and its mirror image's in each scheme.
PAIRS = {
    "outer eye corner": ((-45.1, -0.5, 2.4), (36, 45), (60, 72), (8, 9)),
    "inner eye corner": ((-21.3, 0.5, -2.4), (39, 42), (64, 68), (10, 11)),
    "mouth corner": ((-26.3, 68.6, 0), (48, 54), (76, 82), (22, 23)),
    "nostril": ((-15, 43, -13), (31, 35), (55, 59), (18, 19)),
    "outer brow": ((-58, -14, 8), (17, 26), (33, 46), (0, 1)),
    "nose tip": ((0, 34, -28), (30, 30), (54, 54), (20, 20)),
    "under the nose": ((0, 48, -17), (33, 33), (57, 57), (21, 21)),
    "chin": ((0, 115, 0), (8, 8), (16, 16), (28, 28)),
    "temple": ((-73, 3, 55), (0, 16), (0, 32), None),
}
FACE = np.array([(side * x, y, z) for (x, y, z), *_ in PAIRS.values() for side in (1, -1)])
CORNERS = slice(6)
EYES_AND_MOUTH = FACE[CORNERS].mean(axis=0)  # MPIIFaceGaze's centre of the face
EYES_AND_NOSE = (FACE[:4].mean(axis=0) + FACE[6:8].mean(axis=0)) / 2  # ETH-XGaze's


@dataclass(frozen=True)
class HeadPose:
    """Takes the generic face to the camera's frame."""

    rotation: Floats
    translation: Floats

    def place(self, point: Floats) -> Floats:
        return self.rotation @ point + self.translation

    def angles(self) -> Floats:
        """Pitch and yaw, as of a gaze straight ahead of the face, and roll, clockwise in the image."""
        return np.array([*to_angles(-self.rotation[:, 2]), np.arctan2(*self.rotation[1, :2])])


class HeadFitter:
    """Finds the pose of the generic face that best explains the landmarks of one scheme."""

    def __init__(self, scheme: str) -> None:
        if scheme not in SCHEMES:
            raise UserError(f"A head's pose needs the landmarks of {', '.join(SCHEMES)}, and the model gives {scheme}.")
        pairs = [row[1 + SCHEMES.index(scheme)] for row in PAIRS.values()]
        self.numbers = np.ravel([pair for pair in pairs if pair])
        self.face = FACE[np.repeat([pair is not None for pair in pairs], 2)]

    def fit(self, points: Floats, camera: Camera) -> HeadPose:
        import cv2

        seen = np.asarray(points, np.float64)[self.numbers]
        if not (np.isfinite(seen).all() and np.ptp(seen, axis=0).min() > 1):
            raise ValueError("its landmarks do not span a face")
        rays = np.asarray(cv2.undistortPoints(seen[:, None], camera.matrix, camera.distortion)[:, 0], np.float64)
        try:
            is_found, turn, shift = cv2.solvePnP(self.face, rays, np.eye(3), None, flags=cv2.SOLVEPNP_SQPNP)
        except cv2.error:
            is_found = False
        if not is_found:
            raise ValueError("no head fits its landmarks")
        turn, _ = cv2.solvePnPRefineLM(self.face, rays, np.eye(3), np.zeros(4), turn, shift)
        rotation = rotation_matrix(np.asarray(turn, np.float64))
        return HeadPose(rotation, _translation(self.face[CORNERS] @ rotation.T, rays[CORNERS]))


def _translation(turned: Floats, rays: Floats) -> Floats:
    """By least squares, from the corners alone: the chin and the outline differ too much between people."""
    factors = np.concatenate([np.broadcast_to(np.eye(2), (len(rays), 2, 2)), -rays[..., None]], axis=2)
    return np.linalg.lstsq(factors.reshape(-1, 3), (rays * turned[:, 2:] - turned[:, :2]).ravel())[0]
