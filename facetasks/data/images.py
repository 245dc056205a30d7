"""From an image file to upright RGB pixels. Each failure is a ValueError that says what is wrong with "it"."""

import io
import warnings
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
from numpy.typing import NDArray

from facetasks.data import limits
from facetasks.data.dataset import Image

KINDS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM")
REDUCTIONS = {8: cv2.IMREAD_REDUCED_GRAYSCALE_8, 4: cv2.IMREAD_REDUCED_GRAYSCALE_4, 2: cv2.IMREAD_REDUCED_GRAYSCALE_2}
ORIENTATION_TAG = 0x0112
REVERSED_AXES = {2: (1, 0), 3: (1, 1), 4: (0, 1), 6: (1, 0), 7: (1, 1), 8: (0, 1)}  # by orientation: x and y, upright

warnings.filterwarnings("ignore", category=PIL.Image.DecompressionBombWarning)  # MAX_PIXELS refuses those images


@dataclass(frozen=True, slots=True)
class DecodedImage:
    """An image, perhaps decoded at a fraction of its size."""

    pixels: Image
    size: tuple[int, int]  # the full width and height
    reduction: int = 1
    padding: tuple[int, int] = (0, 0)  # full-size pixels that the first column and row reach past the edge

    @classmethod
    def of(cls, pixels: Image) -> "DecodedImage":
        return cls(pixels, (pixels.shape[1], pixels.shape[0]))

    def reduce(self, box: NDArray[np.float64]) -> NDArray[np.float64]:
        """A box of the full image, in `pixels`."""
        return box if self.reduction == 1 else (box + 0.5 + 2 * self.padding) / self.reduction - 0.5


class ImageFile:
    """An image's bytes, checked against the limits, to be decoded at full or reduced size."""

    def __init__(self, path: Path) -> None:
        try:
            if path.stat().st_size > limits.MAX_IMAGE_BYTES:
                raise ValueError(f"it is larger than the limit of {limits.MAX_IMAGE_BYTES // 2**20} MiB")
            self.content = path.read_bytes()
        except FileNotFoundError:
            raise ValueError("there is no such image") from None
        except OSError as error:
            raise ValueError(f"it cannot be read: {error.strerror}") from None
        try:
            header = PIL.Image.open(io.BytesIO(self.content), formats=KINDS)
            self._is_jpeg = header.format in ("JPEG", "MPO")
            self._orientation = header.getexif().get(ORIENTATION_TAG, 1) if self._is_jpeg else 1
        except PIL.Image.DecompressionBombError:
            limits.require_few_pixels(limits.MAX_PIXELS + 1)
        except (OSError, ValueError, SyntaxError):
            raise ValueError(f"it is not a whole image ({', '.join(KINDS)})") from None
        limits.require_few_pixels(header.width * header.height)
        self._size = (header.height, header.width) if self._orientation in (5, 6, 7, 8) else header.size

    @property
    def size(self) -> tuple[int, int]:
        """The upright width and height."""
        return self._size if self._is_jpeg else self.decode().size

    def decode(self, spare: float = 1) -> DecodedImage:
        """A JPEG comes out up to `spare` times smaller, which saves most of the work."""
        reduction = next((factor for factor in REDUCTIONS if self._is_jpeg and factor <= spare), 1)
        flags = cv2.IMREAD_COLOR_RGB | REDUCTIONS.get(reduction, 0)
        try:
            pixels: Image | None = cv2.imdecode(np.frombuffer(self.content, np.uint8), flags)  # type: ignore[assignment]
        except cv2.error:
            pixels = None
        if pixels is None:
            raise ValueError("it is not a whole image")
        if reduction == 1:
            return DecodedImage.of(pixels)
        (width, height), (across, down) = self._size, REVERSED_AXES.get(self._orientation, (0, 0))
        return DecodedImage(
            pixels, self._size, reduction, (across * (-width % reduction), down * (-height % reduction))
        )

    def spare(self, box: NDArray[np.float64] | None, size: int) -> float:
        """How many of its pixels there are to each of a crop's, along the shorter side."""
        return min(self._size if box is None else box[2:] - box[:2]) / size
