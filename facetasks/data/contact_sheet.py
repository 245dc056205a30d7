"""A picture of a store's faces with their labels drawn, for a person to check."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from facetasks.data.store import CONTACT_SHEET, Labels, Store

COLUMNS, MAX_TILES, TILE, CAPTION = 6, 24, 224, 18
MARK, FIRST_MARK, BOX, TEXT = (0, 255, 0), (255, 0, 0), (255, 220, 0), (255, 255, 255)
FRACTION_BITS = 4


def write_contact_sheet(store: Store, marks: Callable[[Labels], NDArray[Any]]) -> None:
    """`marks` is the task's. The faces are spread evenly over the store."""
    count = len(store.labels)
    rows = np.linspace(0, count - 1, min(count, MAX_TILES)).round().astype(np.intp)
    labels, columns = store.labels[rows], min(len(rows), COLUMNS)
    sheet = np.zeros((-(-len(rows) // columns) * (TILE + CAPTION), columns * TILE, 3), np.uint8)
    box_share = store.manifest.size / store.manifest.side
    for index, (crop, lines, name) in enumerate(zip(store.images(rows), marks(labels), labels.name, strict=True)):
        top, left = index // columns * (TILE + CAPTION), index % columns * TILE
        sheet[top : top + TILE, left : left + TILE] = _tile(crop, lines, box_share)
        caption = name[-34:].encode("ascii", "replace").decode()
        cv2.putText(sheet, caption, (left + 2, top + TILE + 13), cv2.FONT_HERSHEY_SIMPLEX, 0.38, TEXT, 1, cv2.LINE_AA)
    (store.path / CONTACT_SHEET).write_bytes(cv2.imencode(".png", sheet[..., ::-1])[1].tobytes())


def _tile(crop: NDArray[np.uint8], lines: NDArray[Any], box_share: float) -> NDArray[Any]:
    def place(in_box: NDArray[Any]) -> list[Any]:
        pixels = (0.5 + (np.clip(in_box, -9, 9) - 0.5) * box_share) * TILE - 0.5
        return np.round(pixels * 2**FRACTION_BITS).astype(int).tolist()

    tile = cv2.resize(crop, (TILE, TILE), interpolation=cv2.INTER_AREA if len(crop) > TILE else cv2.INTER_LINEAR)
    if box_share < 1:
        cv2.rectangle(tile, place(np.zeros(2)), place(np.ones(2)), BOX, 1, cv2.LINE_AA, FRACTION_BITS)
    for index, (start, end) in enumerate(place(lines)):
        if start == end:  # the first point stands out, to show the order
            cv2.circle(tile, start, 26, MARK if index else FIRST_MARK, -1, cv2.LINE_AA, FRACTION_BITS)
        else:
            cv2.arrowedLine(tile, start, end, MARK, 2, cv2.LINE_AA, FRACTION_BITS, 0.25)
    return tile
