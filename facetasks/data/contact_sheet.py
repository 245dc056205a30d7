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
    for index, (crop, lines, name) in enumerate(zip(store.images(rows), marks(labels), labels.name, strict=True)):
        top, left = index // columns * (TILE + CAPTION), index % columns * TILE
        sheet[top : top + TILE, left : left + TILE] = _tile(crop, lines, store.manifest.box_share)
        caption = name[-34:].encode("ascii", "replace").decode()
        cv2.putText(sheet, caption, (left + 2, top + TILE + 13), cv2.FONT_HERSHEY_SIMPLEX, 0.38, TEXT, 1, cv2.LINE_AA)
    (store.path / CONTACT_SHEET).write_bytes(cv2.imencode(".png", sheet[..., ::-1])[1].tobytes())


def _tile(crop: NDArray[np.uint8], lines: NDArray[Any], box_share: float) -> NDArray[Any]:
    tile = plain_tile(crop)
    if box_share < 1:
        top_left, bottom_right = _fixed_point(_in_tile(np.array([[0, 0], [1, 1]]), box_share))
        cv2.rectangle(tile, top_left, bottom_right, BOX, 1, cv2.LINE_AA, FRACTION_BITS)
    draw_marks(tile, lines, box_share, MARK)
    if len(lines) > 1:  # the first point stands out, to show the order
        draw_marks(tile, lines[:1], box_share, FIRST_MARK)
    return tile


def plain_tile(crop: NDArray[np.uint8]) -> NDArray[Any]:
    return cv2.resize(crop, (TILE, TILE), interpolation=cv2.INTER_AREA if len(crop) > TILE else cv2.INTER_LINEAR)


def draw_marks(tile: NDArray[Any], lines: NDArray[Any], box_share: float, colour: tuple[int, int, int]) -> None:
    """One face's `Task.marks`, as dots and arrows."""
    draw_lines(tile, _in_tile(lines, box_share), colour)


def draw_lines(picture: NDArray[Any], pixels: NDArray[Any], colour: tuple[int, int, int], weight: float = 1) -> None:
    for start, end in _fixed_point(pixels[np.isfinite(pixels).all(axis=(1, 2))]):
        if start == end:
            cv2.circle(picture, start, round(26 * weight), colour, -1, cv2.LINE_AA, FRACTION_BITS)
        else:
            cv2.arrowedLine(picture, start, end, colour, round(2 * weight), cv2.LINE_AA, FRACTION_BITS, 0.25)


def _in_tile(in_box: NDArray[Any], box_share: float) -> NDArray[Any]:
    return (0.5 + (np.clip(in_box, -9, 9) - 0.5) * box_share) * TILE - 0.5


def _fixed_point(pixels: NDArray[Any]) -> list[Any]:
    return np.round(pixels * 2**FRACTION_BITS).astype(int).tolist()
