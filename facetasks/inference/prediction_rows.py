"""What `predict` gives: a row for each face of the photos."""

import csv
import io
import json
import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import Progress

from facetasks.data.ingest.columns import BOX
from facetasks.data.ingest.csv_file import as_text
from facetasks.errors import UserError
from facetasks.inference.photos import Photo, count_faces
from facetasks.inference.pictures import Pictures
from facetasks.inference.predict import predict_photos
from facetasks.task import Floats
from facetasks.training.saved_model import SavedModel

Place = str | Path


@dataclass(frozen=True)
class Answers:
    """The table that `predict` gives, with a row per face."""

    images: list[str]
    columns: list[str]  # of `values`: the box, then the task's answers
    values: Floats

    def as_json(self) -> str:
        faces = [{"image": image, **dict(zip(self.columns, values, strict=True))} for image, values in self._rows()]
        return json.dumps(faces) + "\n"

    def as_csv(self) -> str:
        lines = io.StringIO()
        cells = ([as_text(image), *("" if math.isnan(v) else v for v in values)] for image, values in self._rows())
        csv.writer(lines, lineterminator="\n").writerows([["image", *self.columns], *cells])
        return lines.getvalue()

    def _rows(self) -> Iterator[tuple[str, list[float]]]:
        return zip(self.images, self.values.round(3).tolist(), strict=True)


def find_answers(model: SavedModel, photos: list[Photo], draw: Place | None) -> Answers:
    task = model.task
    pictures = Pictures(draw, photos, task) if draw else None
    console = Console(stderr=True)
    names, values = [], []
    with (
        Progress(console=console, transient=True, disable=not console.is_terminal) as progress,
        closing(predict_photos(model, photos)) as batches,
    ):
        bar = progress.add_task("Predicting", total=count_faces(photos))
        for faces in batches:
            names += faces.name.tolist()
            values.append(np.column_stack([faces.box, task.answers(faces).reshape(len(faces), -1)]))
            if pictures:
                pictures.draw(faces)
            progress.advance(bar, len(faces))
    if not names:
        raise UserError("None of the images could be read, or has a box inside it.")
    return Answers(names, [*BOX, *task.answer_names(model.data.label_shape)], np.concatenate(values))
