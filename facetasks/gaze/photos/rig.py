"""The files that describe a recording's camera and screen."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from facetasks.data.ingest.text import MAX_YAML_BYTES, numbers, parse_yaml, read_text, require_small_enough
from facetasks.errors import UserError
from facetasks.gaze.normalise import Camera
from facetasks.task import Floats

USUAL_DEGREES = 65  # across the longer side, as for most webcams and phones
MATRIX = ("cameramatrix", "matrix", "intrinsics", "k", "mtx")
DISTORTION = re.compile(r"d|dist(ortion)?(coef\w*|param\w*)?")
CAMERA_EXAMPLE = "camera_matrix: [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], and perhaps distortion, width and height"
SCREEN_EXAMPLE = """
  pixels: [1920, 1080]
  top_left: [265, 10, 0]
  top_right: [-265, 10, 0]
  bottom_left: [265, 308, 0]"""
SMALLEST_SCREEN_MM, SMALLEST_PIXEL_MM = 100, 0.035  # its longer side; a screen in cm falls short of one
MAX_ARRAY_BYTES = 2**24  # a calibration may keep its chessboards' corners


@dataclass(frozen=True)
class Calibration:
    """A camera, and the size of the images that it was calibrated on, if that is known."""

    camera: Camera
    size: tuple[int, int] | None = None
    source: str = "The calibration"

    @classmethod
    def usual(cls, size: tuple[int, int]) -> "Calibration":
        focal, (x, y) = max(size) / 2 / np.tan(np.radians(USUAL_DEGREES / 2)), (np.array(size) - 1) / 2
        return cls(Camera(np.array([[focal, 0, x], [0, focal, y], [0, 0, 1]])), size)

    def at_size(self, size: tuple[int, int]) -> Camera:
        """For images of this width and height. They may have been scaled, and not cropped or turned."""
        matrix, found = self.camera.matrix, "x".join(map(str, size))
        if self.size is None:
            if (np.abs(matrix[:2, 2] / size - 0.5) > 0.15).any():
                raise UserError(
                    f"{self.source} has its centre at {matrix[0, 2]:.0f}, {matrix[1, 2]:.0f}, which does not suit a "
                    f"{found} image. Add the width and height that it was made at."
                )
            return self.camera
        scale = size[0] / self.size[0]
        if abs(scale * self.size[1] - size[1]) > 1:
            raise UserError(f"{self.source} is for {self.size[0]}x{self.size[1]} images, and one is {found}.")
        shift = (scale - 1) / 2
        return Camera(np.array([[scale, 0, shift], [0, scale, shift], [0, 0, 1]]) @ matrix, self.camera.distortion)

    def as_json(self) -> dict[str, Any]:
        lens = {} if self.camera.distortion is None else {"distortion": self.camera.distortion.tolist()}
        size = dict(zip(("width", "height"), self.size, strict=True)) if self.size else {}
        return {"matrix": self.camera.matrix.tolist()} | lens | size

    @classmethod
    def from_json(cls, content: dict[str, Any], source: str) -> "Calibration":
        """With keys in one spelling."""

        def first(*names: str) -> Any:
            return next((content[name] for name in names if name in content), None)

        if (written := first(*MATRIX)) is None:
            fx, fy, cx, cy = (_numbers(content.get(name), 1, name)[0] for name in ("fx", "fy", "cx", "cy"))
            written = [fx, 0, cx, 0, fy, cy, 0, 0, 1]
        if str(first("distortionmodel") or "").lower() in ("equidistant", "fisheye"):
            raise ValueError("a fisheye lens is not supported")
        lens = first(*filter(DISTORTION.fullmatch, content))
        if lens is None and "k1" in content:
            lens = [content.get(name, 0) for name in ("k1", "k2", "p1", "p2", "k3")]
        distortion = None if lens is None else _numbers(lens, None, "the distortion")
        matrix = _numbers(written, 9, "the camera matrix").reshape(3, 3)
        camera = Camera(matrix, distortion if distortion is not None and distortion.any() else None)
        sides = [first(name, f"image{name}") for name in ("width", "height")]
        if (both := first("imagesize", "resolution", "size")) is not None:
            sides = both
        elif all(side is None for side in sides):
            return cls(camera, None, source)
        width, height = map(int, _numbers(sides, 2, "width and height"))
        if min(width, height) < 1:
            raise ValueError("width and height should be in pixels")
        return cls(camera, (width, height), source)


def read_calibration(path: Path) -> Calibration:
    try:
        return Calibration.from_json(_read_keys(path), str(path))
    except ValueError as error:
        raise UserError(f"{path}: {error}. A calibration has {CAMERA_EXAMPLE}.") from None


@dataclass(frozen=True)
class Screen:
    """Where a screen's pixels lie in the camera's frame, in mm."""

    pixels: Floats  # across and down
    corner: Floats  # top left
    sides: Floats  # the top one and the left one, from that corner

    def place(self, pixel: Floats) -> Floats:
        if ((pixel < 0) | (pixel > self.pixels)).any():
            raise ValueError("the target at {:g}, {:g} lies outside the {:g}x{:g} screen".format(*pixel, *self.pixels))
        return self.corner + pixel / self.pixels @ self.sides


def read_screen(path: Path) -> Screen:
    try:
        content = _read_keys(path)
        pixels = _numbers(content.get("pixels"), 2, "pixels")
        corner, *ends = (
            _numbers(content.get(name.replace("_", "")), 3, name) for name in ("top_left", "top_right", "bottom_left")
        )
        sides = np.array(ends) - corner
        lengths = np.linalg.norm(sides, axis=1)
        if lengths.max() < SMALLEST_SCREEN_MM or pixels.min() < 1 or (lengths / pixels).min() < SMALLEST_PIXEL_MM:
            raise ValueError("the screen is {:g} by {:g} mm, and {:g} by {:g} pixels".format(*lengths, *pixels))
        across, down = sides / lengths[:, None]
        if abs(across @ down) > 0.1:
            raise ValueError("the corners make no right angle at top_left")
        if np.cross(across, down)[2] > 0.5:
            raise ValueError("the screen faces away from the person. The camera's x runs to the person's left")
    except ValueError as error:
        raise UserError(f"{path}: {error}. Give its corners in mm in the camera's frame:{SCREEN_EXAMPLE}") from None
    return Screen(pixels, corner, sides)


def _read_keys(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    if path.suffix.lower() in (".mat", ".npz"):
        content: object = _read_arrays(path)
    else:  # OpenCV begins its YAML with a line that is none, and JSON may be indented with tabs
        content = parse_yaml(read_text(path, MAX_YAML_BYTES).removeprefix("%YAML:1.0").expandtabs(), path)
    if not isinstance(content, dict):
        raise ValueError("it should be YAML or JSON with named values, or a .mat or .npz file")
    return {re.sub("[^a-z0-9]", "", str(key).lower()): value for key, value in content.items()}


def _read_arrays(path: Path) -> dict[str, Any]:
    from scipy.io import loadmat

    require_small_enough(path, MAX_ARRAY_BYTES)
    try:
        return dict(np.load(path, allow_pickle=False)) if path.suffix.lower() == ".npz" else loadmat(str(path))
    except Exception as error:  # neither has one error for a damaged file
        raise ValueError(f"it is no whole {path.suffix} file ({error})") from error


def _numbers(written: Any, count: int | None, what: str) -> Floats:
    """From a number, nested lists, or the `data` of OpenCV's and ROS's matrices."""
    if (values := written.get("data") if isinstance(written, dict) else written) is None:
        raise ValueError(f"{what} is missing")
    words = np.array(values, object).ravel().tolist()
    return np.array(numbers(words, count or len(words), what))
