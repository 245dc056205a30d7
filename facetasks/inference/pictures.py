"""Photos with their predictions drawn."""

import os
from pathlib import Path

import cv2
import numpy as np

from facetasks.data.contact_sheet import BOX, MARK, draw_lines
from facetasks.data.images import ImageFile
from facetasks.data.store import Labels
from facetasks.inference.faces.tracking import Scene
from facetasks.inference.outputs import write_picture
from facetasks.inference.photos import Photo
from facetasks.storage.location import Location
from facetasks.task import Task

SMALLEST_SIDE = 224  # a smaller photo is enlarged, so that the marks do not hide it
THINNEST = 0.5  # of the usual mark, on a small face


class Pictures:
    """Draws into a folder. It keeps the photos' own folders, and adds .png to each name, so that no two collide."""

    def __init__(self, folder: str | Path, photos: list[Photo], task: Task) -> None:
        self.folder, self.task = Location.parse(folder), task
        self.root = Path(os.path.commonpath([photo.path.resolve().parent for photo in photos]))

    def draw(self, scene: Scene, faces: Labels) -> None:
        image = scene.picture.pixels if scene.picture.reduction == 1 else ImageFile(scene.path).decode().pixels
        zoom = max(1, SMALLEST_SIDE / max(image.shape[:2]))
        picture = cv2.resize(image, None, fx=zoom, fy=zoom)
        for box, marks in zip(faces.box, self.task.marks(faces), strict=True):
            corner, extent = (box[:2] + 0.5) * zoom - 0.5, (box[2:] - box[:2]) * zoom
            top_left, bottom_right = np.round([corner, corner + extent]).astype(int).tolist()
            cv2.rectangle(picture, top_left, bottom_right, BOX)
            weight = max(THINNEST, extent.min() / SMALLEST_SIDE)
            draw_lines(picture, corner + np.clip(marks, -9, 9) * extent, MARK, weight)
        name = scene.path.resolve().relative_to(self.root).as_posix()
        target = self.folder / (f"{name}.png" if scene.frame is None else f"{name}.frames/{scene.frame:06}.png")
        write_picture(target, cv2.imencode(".png", picture[..., ::-1])[1].tobytes())
