"""A MODEL, for use from Python."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from facetasks.catalog import parse_read_options
from facetasks.data.crop import crop, whole_box
from facetasks.data.store import Images
from facetasks.errors import UserError
from facetasks.inference.cropping import Options
from facetasks.inference.evaluate import evaluate
from facetasks.inference.export import crop_answers, to_onnx
from facetasks.inference.outputs import write_onnx
from facetasks.inference.photos import find_photos, photos_of_arrays
from facetasks.inference.predict import predict_crops
from facetasks.inference.prediction_rows import Place, PredictionRows
from facetasks.storage.location import Location
from facetasks.task import Floats
from facetasks.training.saved_model import SavedModel, load_model

if TYPE_CHECKING:
    import pandas as pd


class Model:
    """A trained model that predicts, scores a dataset and exports itself. `facetasks.load_model` gives one."""

    def __init__(self, saved: SavedModel) -> None:
        self.saved = saved

    @property
    def card(self) -> dict[str, Any]:
        """What model.json holds: the settings, the data's description, and the scores."""
        return self.saved.card

    def predict(
        self,
        images: Place | Images | Iterable[Place | Images],
        boxes: Any = None,
        draw: Place | None = None,
        *,
        landmarks: "Place | Model | None" = None,
        camera: Place | None = None,
        crop: str | None = None,
        detector: Place | None = None,
    ) -> "pd.DataFrame":
        """A row per face: its image, its box, and the task's answers, such as angles in degrees or points in pixels.

        `images` are photos, videos, crops or folders. `boxes` names a CSV file of image, left, top, right, bottom, and
        `draw` a folder for pictures. The rest are the options of `facetasks predict`. An image that cannot be read
        is logged and left out.

        Or they are uint8 RGB arrays, of any sizes. Then `boxes` has each one's boxes, and `image` is its number.
        """
        is_one = isinstance(images, str | Path) or not isinstance(images, Iterable)
        given: Any = images if isinstance(images, np.ndarray) else [images] if is_one else list(images)  # type: ignore[arg-type]
        are_files = all(isinstance(image, str | Path) for image in given)
        if not are_files and draw:
            raise UserError("`draw` is for image files, and these are arrays.")
        photos = find_photos(given, boxes) if are_files else photos_of_arrays(given, boxes)
        if not photos:
            raise UserError("None of the images has a box.")
        finder = landmarks.saved if isinstance(landmarks, Model) else load_model(str(landmarks)) if landmarks else None
        options = Options(crop=crop, landmarks=finder, camera=camera, detector=detector)
        table = PredictionRows(self.saved, photos, options, draw).as_table()
        return table if are_files else table.astype({"image": int})

    def predict_crops(self, crops: Images) -> Floats:
        """From uint8 RGB faces (n, height, width, 3) to (n, 2) pitch and yaw in degrees, or (n, points, 2) pixels."""
        if not isinstance(crops, np.ndarray) or crops.dtype != np.uint8 or crops.shape[3:] != (3,) or not crops.size:
            found = f"{getattr(crops, 'dtype', type(crops).__name__)} {getattr(crops, 'shape', '')}"
            raise UserError(f"Give a uint8 array of shape (n, height, width, 3), not {found}.")
        height, width = crops.shape[1:3]
        if height != width:
            side = max(height, width)
            crops = np.stack([crop(face, whole_box(width, height), side, side) for face in crops])
        return crop_answers(self.saved, predict_crops(self.saved, crops), width, height)

    def evaluate(self, data: Place, **read: Any) -> dict[str, Any]:
        """What `facetasks evaluate --json` prints. `read` takes that command's options."""
        return evaluate(self.saved, str(data), parse_read_options(self.saved.task, read))

    def export_onnx(self, file: Place) -> None:
        """The graph takes `crops` of the model's image size in any number, and gives what `predict_crops` does."""
        write_onnx(Location.parse(file), lambda: to_onnx(self.saved))
