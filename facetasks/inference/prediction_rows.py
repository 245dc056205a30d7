"""What `predict` gives: a row for each face. They are written as they come, so a video may be of any length."""

import csv
import json
import math
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np

from facetasks.data.ingest.tables.columns import BOX
from facetasks.data.ingest.tables.csv_file import as_text
from facetasks.data.ingest.video import is_video
from facetasks.inference.cropping import Options, choose_cropping
from facetasks.inference.faces.progress import counting
from facetasks.inference.photos import Photo
from facetasks.inference.pictures import Pictures
from facetasks.inference.predict import Answers, predict_photos
from facetasks.training.saved_model import SavedModel

if TYPE_CHECKING:
    import pandas as pd

Place = str | Path


class PredictionRows:
    """The table of a model's answers for some photos. The work is done as it is read."""

    def __init__(self, model: SavedModel, photos: list[Photo], options: Options, draw: Place | None) -> None:
        self.model, self.photos, self.cropping = model, photos, choose_cropping(model, photos, options)
        self.pictures = Pictures(draw, photos, model.task) if draw else None
        self.has_videos = any(is_video(photo.path) for photo in photos)
        self.places = ["image", "frame"] if self.has_videos else ["image"]
        head = self.cropping.normaliser.head_columns if self.cropping.normaliser else ()
        self.values = [*BOX, *model.task.answer_names(model.data.label_shape), *head]
        self.count = 0

    def write_csv(self, stream: TextIO) -> None:
        writer, header = csv.writer(stream, lineterminator="\n"), [[*self.places, *self.values]]
        for (image, *frame), values in self._rows():  # a refusal comes before the header
            writer.writerows([*header, [as_text(image), *frame, *("" if math.isnan(v) else v for v in values)]])
            header = []
        writer.writerows(header)

    def write_json(self, stream: TextIO) -> None:
        before = "["
        for place, values in self._rows():
            stream.write(before + json.dumps(dict(zip(self.places + self.values, [*place, *values], strict=True))))
            before = ", "
        stream.write("]\n" if self.count else "[]\n")

    def as_table(self) -> "pd.DataFrame":
        import pandas as pd

        batches = list(self._batches())
        values = np.concatenate([np.empty((0, len(self.values))), *(batch.values for batch in batches)])
        table = pd.DataFrame(values, columns=self.values)
        places = [place for batch in batches for place in batch.places]
        table.insert(0, "image", [image for image, _ in places])
        if self.has_videos:
            table.insert(1, "frame", pd.array([frame for _, frame in places], "Int64"))
        return table

    def _rows(self) -> Iterator[tuple[tuple[Any, ...], list[float]]]:
        for batch in self._batches():
            places = (place[: len(self.places)] for place in batch.places)
            yield from zip(places, batch.values.round(3).tolist(), strict=True)

    def _batches(self) -> Iterator[Answers]:
        with (
            counting("Predicting", None if self.has_videos else len(self.photos)) as advance,
            closing(predict_photos(self.model, self.photos, self.cropping, self.pictures)) as batches,
        ):
            for batch in batches:
                advance(batch.images)
                self.count += len(batch.places)
                if batch.places:
                    yield batch
