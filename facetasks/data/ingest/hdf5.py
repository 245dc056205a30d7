"""HDF5 files, which include MATLAB's v7.3 `.mat`. h5py loads only when one is opened."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facetasks.data.dataset import Image, Unpack, require_few_enough
from facetasks.data.limits import require_few_pixels
from facetasks.errors import UserError

DAMAGE = (OSError, KeyError, IndexError, ValueError, TypeError, RuntimeError)  # all are h5py's answer to a bad file


@contextmanager
def open_hdf5(path: Path) -> Iterator[Any]:
    import h5py

    try:
        with h5py.File(path, "r", locking=False) as file:  # locks fail on many network disks
            yield file
    except DAMAGE as error:
        raise UserError(f"{path} is not a whole HDF5 (or MATLAB v7.3) file of the expected layout: {error}") from error


def has_key(path: Path, key: str) -> bool:
    with open_hdf5(path) as file:
        return key in file


def read_array(file: Any, key: str, shape: tuple[int | None, ...]) -> NDArray[np.float64]:
    """A table of labels, whose `shape` has None for the number of faces."""
    stored = file[key]
    found = getattr(stored, "shape", None) or ()
    if len(found) != len(shape) or any(want not in (None, have) for want, have in zip(shape, found, strict=True)):
        raise ValueError(f"{key} has the shape {found}, not {str(shape).replace('None', 'N')}")
    require_few_enough(max(found), file.file.filename)
    return np.asarray(stored[()], np.float64)


def read_pixels(stored: Any, row: int | None = None) -> Image:
    """One image in its stored layout, from any type that holds 0 to 255."""
    shape = stored.shape if row is None else stored.shape[1:]
    require_few_pixels(int(np.prod(shape, dtype=float)) // (3 if len(shape) == 3 else 1))
    pixels = stored[() if row is None else row]
    if pixels.dtype == np.uint8:
        return pixels
    low, high = pixels.min(), pixels.max()
    if not 0 <= low <= high <= 255 or (pixels.dtype.kind == "f" and 0 < high <= 1):
        raise ValueError(f"its pixels span {low:g} to {high:g}, and should span 0 to 255")
    return pixels.round().astype(np.uint8)


def unpacker(picture: Callable[[Any, Any], Image]) -> Unpack:
    """`picture` gives one frame of an open file as (height, width, RGB)."""

    def unpack(path: Path, frames: Sequence[Any]) -> Iterator[Image | str]:
        with open_hdf5(path) as file:
            for frame in frames:
                try:
                    image = picture(file, frame)
                    if image.ndim != 3 or image.shape[2] != 3 or not image.size:
                        raise ValueError(f"its shape comes to {image.shape}, not height, width and 3 colours")
                    yield np.ascontiguousarray(image)
                except (*DAMAGE, AttributeError) as error:
                    yield f"cannot read the image: {error}"

    return unpack
