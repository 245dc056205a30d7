"""Zhang et al. (2018): turn a virtual camera to the face, undo the head's roll, and fix the distance."""

from dataclasses import dataclass

import numpy as np

from facetasks.data.dataset import View
from facetasks.gaze.geometry import SCALED, to_angles
from facetasks.task import Floats

FOCAL_PIXELS, DISTANCE_MM, SIDE = 960, 600, 224
VIRTUAL_CAMERA = np.array([[FOCAL_PIXELS, 0, SIDE / 2], [0, FOCAL_PIXELS, SIDE / 2], [0, 0, 1]])
NEAREST_MM, FARTHEST_MM, MAX_MM = 50, 50_000, 1e6
CROP_RULE = f"normalised to a camera {DISTANCE_MM} mm away, with a focal length of {FOCAL_PIXELS} px at {SIDE} px"


@dataclass(frozen=True)
class Camera:
    """The intrinsics of the real camera that took a photo."""

    matrix: Floats
    distortion: Floats | None = None  # removed from the picture, if given

    def __post_init__(self) -> None:
        matrix = self.matrix
        is_pinhole = matrix.shape == (3, 3) and np.isfinite(matrix).all() and matrix[2].tolist() == [0, 0, 1]
        if not is_pinhole or matrix[1, 0] or min(matrix[0, 0], matrix[1, 1]) < 1:
            raise ValueError("the camera matrix should be fx 0 cx, 0 fy cy, 0 0 1")
        if self.distortion is not None and self.distortion.size not in (4, 5, 8, 12, 14):
            raise ValueError(f"there are {self.distortion.size} distortion coefficients, not 5")


def normalise(camera: Camera, head: Floats, centre: Floats, target: Floats, convention: str) -> tuple[View, Floats]:
    """The view of the face and its pitch and yaw, from the head's rotation matrix and two points in mm."""
    view, to_virtual = virtual_camera(camera, head, centre, convention)
    return view, gaze_at(target, centre, to_virtual)


def virtual_camera(camera: Camera, head: Floats, centre: Floats, convention: str) -> tuple[View, Floats]:
    """Its view of the face, and the matrix that takes a gaze there from the real camera's frame."""
    if not (NEAREST_MM <= centre[2] <= FARTHEST_MM and np.abs(centre).max() < MAX_MM):
        raise ValueError(f"the face is {centre[2]:g} mm before the camera, and should be {NEAREST_MM} to {FARTHEST_MM}")
    distance = np.linalg.norm(centre)
    forward = centre / distance
    down = _unit(np.cross(forward, head[:, 0]), "the head's x axis points at the camera")
    rotation = np.stack([np.cross(down, forward), down, forward])
    scaled = np.diag([1, 1, DISTANCE_MM / distance]) @ rotation
    view = View(
        matrix=VIRTUAL_CAMERA @ scaled @ np.linalg.inv(camera.matrix),
        side=SIDE,
        lens=None if camera.distortion is None else (camera.matrix, camera.distortion),
    )
    return view, scaled if convention == SCALED else rotation


def gaze_at(target: Floats, centre: Floats, to_virtual: Floats) -> Floats:
    if not np.abs(target).max() < MAX_MM:
        raise ValueError(f"the target should lie within {MAX_MM:g} mm of the camera")
    return to_angles(_unit(to_virtual @ (target - centre), "the target is the face's centre"))


def _unit(vector: Floats, why_zero: str) -> Floats:
    length = np.linalg.norm(vector)
    if not length > 1e-9:
        raise ValueError(why_zero)
    return vector / length
