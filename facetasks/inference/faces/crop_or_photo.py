"""Tell an image that is already one face's crop from a whole photo."""

from dataclasses import dataclass

from facetasks.data.crop import whole_box
from facetasks.inference.faces.detectors import area, shared_area
from facetasks.task import Floats

Size = tuple[int, int]
SMALL_SIDE, SMALL_SQUARE_SIDE = 256, 512
LARGE_NORMALISED_SIDE = 448  # MPIIFaceGaze's and ETH-XGaze's


def is_small(size: Size) -> bool:
    return max(size) <= (SMALL_SQUARE_SIDE if size[0] == size[1] else SMALL_SIDE)


@dataclass(frozen=True)
class CropTest:
    """What the crops of one kind of model look like."""

    filled: float  # the least share of a crop that its face covers
    longest: float  # the most that its longer side is of its shorter
    trusts_size: bool

    def is_plainly_a_crop(self, size: Size) -> bool:
        """With no need of a detector."""
        return self.trusts_size and (max(size) <= SMALL_SIDE or size == (LARGE_NORMALISED_SIDE,) * 2)

    def is_a_crop(self, size: Size, faces: Floats, is_frame: bool) -> bool:
        """A detector misses some faces that a small crop plainly holds, such as profiles."""
        if not len(faces):
            return is_small(size) and not is_frame
        frame = whole_box(*size)
        filled = float(shared_area(faces, frame).max() / area(frame))
        return max(size) <= self.longest * min(size) and filled >= self.filled


TIGHT = CropTest(0.7, float("inf"), trusts_size=False)  # a landmark model does better to refine any looser one
LOOSE = CropTest(0.25, 1.25, trusts_size=True)
NORMALISED = CropTest(0.4, 1, trusts_size=True)
