"""How people and their tools spell a table's columns. Datasets and the boxes of `predict` share these."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

BOX = ("left", "top", "right", "bottom")
ALIASES = {
    **dict.fromkeys(("imagepath", "imagefile", "imagename", "path", "file", "filename", "filepath"), "image"),
    **dict.fromkeys(("personid", "subject", "subjectid", "participant", "participantid"), "person"),
    **dict.fromkeys(("framenumber", "frameindex", "frameidx", "frameno", "frameid"), "frame"),
}
MAY_BE_THE_IMAGE = (
    "img",
    "imgpath",
    "imgname",
    "photo",
    "imageid",
    "video",
    "videofile",
    "videopath",
)  # where no other column is
BOX_PREFIX = re.compile("(?:bbox|facebox|box|face|rect)(.+)")
CORNERS, CORNER_AND_SIZE, CENTRE_AND_SIZE = range(3)
SIZES = ("w h", "width height")
# The first that a table has wins: beside any other, `width` and `height` are the image's.
BOX_SPELLINGS = {
    "left top right bottom": CORNERS,
    "xmin ymin xmax ymax": CORNERS,
    "x1 y1 x2 y2": CORNERS,
    **{f"{corner} {size}": CORNER_AND_SIZE for size in SIZES for corner in ("left top", "xmin ymin", "x y")},
    **{f"{centre} {size}": CENTRE_AND_SIZE for size in SIZES for centre in ("cx cy", "xcenter ycenter")},
}
BOXES_WANTED = "left, top, right, bottom; or xmin, ymin, xmax, ymax; or x1, y1, x2, y2; or x, y, width, height"
ONLY_OF_A_BOX = (*BOX, "xmin", "ymin", "xmax", "ymax")


def column_names(header: Sequence[str]) -> list[str]:
    """`Image Path`, `x_0` and `Pitch (deg)` as image, x0 and pitchdeg."""
    plain = (re.sub("[^a-z0-9]", "", written.lower().replace("°", "deg")) for written in header)
    names = [ALIASES.get(name, name) for name in plain]
    if "image" not in names and (stand_in := next((name for name in MAY_BE_THE_IMAGE if name in names), None)):
        names[names.index(stand_in)] = "image"
    return names


def quoted(header: Sequence[str]) -> str:
    text = ", ".join(header)
    return text if len(text) <= 200 else f"{text[:200]}..."


@dataclass(frozen=True)
class BoxColumns:
    """Which four columns hold a box, and in what form."""

    names: list[str]
    form: int

    @classmethod
    def among(cls, names: Collection[str]) -> "BoxColumns | None":
        prefixed = {found[1]: name for name in names if (found := BOX_PREFIX.fullmatch(name))}
        has_more_points = bool({"x0", "x3"} & set(names))
        bare = {name: name for name in names if not (has_more_points and name == "x1")}
        boxes = [
            cls([columns[part] for part in spelling.split()], form)
            for spelling, form in BOX_SPELLINGS.items()
            for columns in (bare, prefixed)
            if all(part in columns for part in spelling.split())
        ]
        return max(boxes, key=lambda box: box.is_certain, default=None)

    @property
    def is_certain(self) -> bool:
        """Else they may be a target on a screen, and the screen's size."""
        return self.names[0] in ONLY_OF_A_BOX or bool(BOX_PREFIX.fullmatch(self.names[0]))

    def corners(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Left, top, right, bottom."""
        if self.form == CORNERS:
            return values
        corner = values[:2] - values[2:] / 2 if self.form == CENTRE_AND_SIZE else values[:2]
        return np.concatenate([corner, corner + values[2:]])
