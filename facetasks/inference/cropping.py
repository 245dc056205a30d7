"""Choose how a model is to get its crops from the images given, or refuse if there is no right way."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from facetasks.data.images import ImageFile
from facetasks.data.ingest.video import is_video
from facetasks.errors import UserError, suggest
from facetasks.inference.faces.crop_or_photo import LOOSE, NORMALISED, TIGHT, is_small
from facetasks.inference.faces.detectors import open_detector
from facetasks.inference.faces.refining import require_face_rule
from facetasks.inference.faces.scenes import Search
from facetasks.inference.photos import Photo
from facetasks.task import BoxRule, GivesBoxes, Normaliser, TakesNormalisedFaces
from facetasks.training.saved_model import SavedModel, load_model

CROPS = ("image", "box", "normalised")
log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Options:
    """What the user has said of cropping."""

    crop: str | None = None
    landmarks: SavedModel | None = None
    camera: str | Path | None = None
    detector: str | Path | None = None


@dataclass(frozen=True, kw_only=True)
class Cropping:
    """The way from an image to the network's input."""

    search: Search
    landmarks: tuple[SavedModel, BoxRule] | None = None  # what refines the boxes
    normaliser: Normaliser | None = None
    refusal: str | None = None  # for a whole photo


def choose_cropping(model: SavedModel, photos: list[Photo], options: Options) -> Cropping:
    task, crop = model.task, options.crop and options.crop.lower().replace("ized", "ised")
    has_boxes, detector = any(photo.boxes for photo in photos), partial(open_detector, options.detector)
    if crop and crop not in CROPS:
        raise UserError(f"There is no --crop {crop}. {suggest(crop, CROPS)}")
    if crop == "image" and has_boxes:
        raise UserError("--crop image takes each image whole, so it takes no --boxes.")
    landmarks = options.landmarks
    if isinstance(task, TakesNormalisedFaces) and crop in (None, "normalised"):
        if not landmarks and (crop or has_boxes or options.camera or _is_a_photo(photos[0])):
            landmarks = _recorded_landmarks(model)
        elif landmarks and model.data.made_with.get("landmarks_sha256") not in (None, landmarks.card["weights_sha256"]):
            log.warning("The model's training faces were found by another landmark model, so the crops may differ.")
        if landmarks:
            rule, camera = require_face_rule(landmarks), Path(options.camera).expanduser() if options.camera else None
            normaliser = task.normaliser(model.data, landmarks.data.convention, camera, assume=bool(crop))
            return Cropping(search=Search(detector=detector), landmarks=(landmarks, rule), normaliser=normaliser)
    if landmarks or options.camera or crop == "normalised":
        raise UserError(
            "--camera and --crop normalised go with --landmarks MODEL, which is for a gaze model, and no other --crop."
        )
    if crop:
        return Cropping(search=Search(detector=detector if crop == "box" else None))
    crops_only = Search(detector=detector, crops=LOOSE)
    if isinstance(task, GivesBoxes):
        rule = task.box_rule(model.data, model.constant)
        if rule.spans_face or has_boxes:
            return Cropping(search=Search(detector=detector, crops=TIGHT), landmarks=(model, rule))
        return Cropping(search=crops_only, refusal="this model's few points cover only a part of a face. Give --boxes")
    if not isinstance(task, TakesNormalisedFaces):
        return Cropping(search=Search(detector=None))
    if not task.is_normalised(model.data):
        advice = "this model was trained on crops. Give --boxes, or --crop box, or --landmarks MODEL --crop normalised"
        return Cropping(search=crops_only, refusal=advice)
    advice = "this model needs normalised faces. Give --landmarks MODEL, which finds the head's pose"
    if has_boxes:
        raise UserError(f"Boxes are not enough: {advice}. To use the boxes as they are, add --crop box.")
    return Cropping(search=Search(detector=detector, crops=NORMALISED), refusal=advice)


def _is_a_photo(photo: Photo) -> bool:
    if photo.pixels is not None:
        return not is_small((photo.pixels.shape[1], photo.pixels.shape[0]))
    with suppress(ValueError):
        return is_video(photo.path) or not is_small(ImageFile(photo.path).size)
    return True


def _recorded_landmarks(model: SavedModel) -> SavedModel | None:
    """The landmark model that made this one's training crops, if it is still on this disk, unchanged."""
    made_with = model.data.made_with
    if not (place := made_with.get("landmarks")):
        return None
    with suppress(UserError):
        if (
            Path(place).is_dir()
            and (found := load_model(place)).card["weights_sha256"] == made_with["landmarks_sha256"]
        ):
            log.warning("The faces are found by %s, as the model's training faces were.", place)
            return found
    log.warning("The model's training faces were found by %s, which is not on this disk as it was then.", place)
    return None
