"""A MODEL, for use from Python."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from facetasks.catalog import parse_read_options
from facetasks.data.crop import crop, whole_box
from facetasks.data.store import Images
from facetasks.errors import UserError
from facetasks.inference.evaluate import evaluate
from facetasks.inference.export import crop_answers, to_onnx
from facetasks.inference.outputs import write_onnx
from facetasks.inference.photos import find_photos, photos_of_arrays
from facetasks.inference.predict import predict_crops
from facetasks.inference.prediction_rows import Place, find_answers
from facetasks.storage.location import Location
from facetasks.task import Floats
from facetasks.training.saved_model import SavedModel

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
        self, images: Place | Images | Iterable[Place | Images], boxes: Any = None, draw: Place | None = None
    ) -> "pd.DataFrame":
        """A row per face: its image, its box, and the task's answers, such as angles in degrees or points in pixels.

        `images` are files or folders. Each is one face unless `boxes` names a CSV file of image, left, top,
        right, bottom. `draw` is a folder for pictures. An image that cannot be read is logged and left out.

        Or they are uint8 RGB arrays, of any sizes. Then `boxes` has each one's boxes, and `image` is its number.
        """
        import pandas as pd

        is_one = isinstance(images, str | Path) or not isinstance(images, Iterable)
        given: Any = images if isinstance(images, np.ndarray) else [images] if is_one else list(images)  # type: ignore[arg-type]
        are_files = all(isinstance(image, str | Path) for image in given)
        if not are_files and draw:
            raise UserError("`draw` is for image files, and these are arrays.")
        found = find_answers(
            self.saved, find_photos(given, boxes) if are_files else photos_of_arrays(given, boxes), draw
        )
        table = pd.DataFrame(found.values, columns=found.columns)
        table.insert(0, "image", found.images if are_files else list(map(int, found.images)))
        return table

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
