"""From an image to one square crop."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from numpy.typing import NDArray

from facetasks.data.dataset import Image, View

if TYPE_CHECKING:
    from facetasks.data.images import DecodedImage


def whole_box(width: int, height: int) -> NDArray[np.float64]:
    return np.array([0, 0, width, height]) - 0.5


def lies_outside(box: NDArray[np.float64], frame: NDArray[np.float64]) -> bool:
    return bool((box[:2] >= frame[2:]).any() or (box[2:] <= frame[:2]).any())


def render(image: Image, view: View, size: int) -> Image:
    """The view's picture, at least `size` across and black where the image ends."""
    side = max(size, view.side)  # a smaller warp would skip pixels
    matrix = np.diag([side / view.side, side / view.side, 1]) @ view.matrix
    if view.lens is None:
        picture = cv2.warpPerspective(image, matrix, (side, side))
    else:
        camera, distortion = view.lens
        maps = cv2.initUndistortRectifyMap(camera, distortion, matrix @ camera, np.eye(3), (side, side), cv2.CV_32FC1)
        picture = cv2.remap(image, *maps, cv2.INTER_LINEAR)
    return cv2.flip(picture, 1) if view.mirrored else picture  # type: ignore[return-value]


def crop_faces(pictures: Iterable["DecodedImage"], boxes: Iterable[Any], size: int, side: int) -> NDArray[np.uint8]:
    """A crop from each picture. The boxes are of the full-size images."""
    pairs = zip(pictures, boxes, strict=True)
    return np.stack([crop(picture.pixels, picture.reduce(box), size, side) for picture, box in pairs])


def crop(image: Image, box: NDArray[np.float64], size: int, side: int) -> Image:
    """Stretch the box to `size` pixels in the middle of `side`, black where the image ends."""
    if size == side and image.shape[:2] == (side, side) and box.tolist() == [-0.5, -0.5, side - 0.5, side - 0.5]:
        return image
    corner, step = box[:2], (box[2:] - box[:2]) / size  # source pixels per crop pixel
    first = corner + step * (0.5 - (side - size) / 2)  # where the crop's first pixel lies
    source: cv2.typing.MatLike = image
    if step.max() > 1.25:  # bilinear sampling would skip pixels, so average them down first
        low = np.clip(first - step, 0, np.array(image.shape[1::-1]) - 1).astype(int)
        high = np.maximum(first + step * (side + 1), low + 1).astype(int)
        part = image[low[1] : high[1], low[0] : high[0]]
        shape = np.array(part.shape[1::-1])
        smaller = np.maximum(np.round(shape / np.maximum(step, 1)), 1).astype(int)
        source = cv2.resize(part, smaller.tolist(), interpolation=cv2.INTER_AREA)
        first, step = (first - low + 0.5) * smaller / shape - 0.5, step * smaller / shape
    matrix = np.column_stack([np.diag(step), first])
    # An enlarged whole image has its outer samples past the last pixel centre: keep those from darkening.
    inside = (first >= -0.5).all() and (first + step * (side - 1) <= np.array(source.shape[1::-1]) - 0.5).all()
    return cv2.warpAffine(  # type: ignore[return-value]
        source,
        matrix,
        (side, side),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE if inside else cv2.BORDER_CONSTANT,
    )
