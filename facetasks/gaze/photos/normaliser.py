"""Crop a photo's faces as a gaze dataset's were. `prepare` and `predict` share it."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from facetasks.data.dataset import View
from facetasks.data.store import Manifest
from facetasks.errors import UserError
from facetasks.gaze.geometry import ROTATION_ONLY, to_angles, to_vector
from facetasks.gaze.normalise import CROP_RULE, Camera, virtual_camera
from facetasks.gaze.photos.head_pose import EYES_AND_MOUTH, EYES_AND_NOSE, HeadFitter, HeadPose
from facetasks.gaze.photos.rig import USUAL_DEGREES, Calibration, read_calibration
from facetasks.task import UNKNOWN_CONVENTION, Floats

USUAL_CAMERA = f"With no --camera, a lens that sees {USUAL_DEGREES} degrees across the image's longer side is assumed."
MPIIFACEGAZE_PEOPLE = 15
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PosedFace:
    """A face in a photo: its pose, and the virtual camera that looks at it."""

    pose: HeadPose
    centre: Floats
    view: View
    to_virtual: Floats

    @property
    def head(self) -> Floats:
        return np.concatenate([np.degrees(self.pose.angles()), self.centre])

    def in_camera_frame(self, label: Floats) -> Floats:
        return to_angles(np.linalg.solve(self.to_virtual, to_vector(label)))


@dataclass(frozen=True)
class FaceNormaliser:
    """From landmarks to a `PosedFace`, for one camera and one dataset's choice of crop."""

    fitter: HeadFitter
    convention: str
    calibration: Calibration | None = None
    recorded: Calibration | None = None  # of the training photos. It serves for others of just their size
    centre_at_nose: bool = False
    undistorts: bool = True

    head_columns = ("head_pitch_deg", "head_yaw_deg", "head_roll_deg", "face_x_mm", "face_y_mm", "face_z_mm")

    def face(self, points: Floats, size: tuple[int, int]) -> PosedFace:
        camera = self._camera(size)
        pose = self.fitter.fit(points, camera)
        centre = pose.place(EYES_AND_NOSE if self.centre_at_nose else EYES_AND_MOUTH)
        seen_by = camera if self.undistorts else replace(camera, distortion=None)
        return PosedFace(pose, centre, *virtual_camera(seen_by, pose.rotation, centre, self.convention))

    def _camera(self, size: tuple[int, int]) -> Camera:
        recorded = self.recorded if self.recorded and self.recorded.size == size else None
        return (self.calibration or recorded or Calibration.usual(size)).at_size(size)


def has_known_crop(data: Manifest) -> bool:
    """EYEDIAP's is not: its centre depends on a head model that is not published with it."""
    return data.format in ("gaze-recordings", "eth-xgaze") or data.official.get("people") == MPIIFACEGAZE_PEOPLE


def normaliser_for(data: Manifest, scheme: str, camera: Path | None, assume: bool) -> FaceNormaliser:
    if not (has_known_crop(data) or assume):
        raise UserError(
            f"The model's data ({data.format}) does not say where its faces lay in their crops. If they were "
            "normalised as MPIIFaceGaze's are, add --crop normalised. If they were plain boxes round the face, give "
            "--boxes or --crop box, and no --landmarks."
        )
    convention = data.convention
    if convention == UNKNOWN_CONVENTION:
        log.warning("The model's labels are of an unknown convention, which is taken to be %s.", ROTATION_ONLY)
        convention = ROTATION_ONLY
    recorded = None
    if not camera and (stored := data.made_with.get("camera")):
        recorded = Calibration.from_json(stored, "The model's camera")
        log.warning("Images of %dx%d are taken to be from the model's own camera.", stored["width"], stored["height"])
    if not camera:
        log.warning("%s%s", "For the others: " if recorded else "", USUAL_CAMERA)
    return FaceNormaliser(
        HeadFitter(scheme),
        convention,
        read_calibration(camera) if camera else None,
        recorded,
        centre_at_nose=data.format == "eth-xgaze",
        undistorts=data.format != "gazehub" and data.crop_rule != CROP_RULE,
    )
