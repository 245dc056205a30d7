"""The head's pose from the model's landmarks:"""

import cv2
import numpy as np
import pandas as pd

from benchmarks.photos.faces import points_of
from facetasks.gaze.geometry import ROTATION_ONLY, angular_error, rotation_matrix
from facetasks.gaze.normalise import SIDE, virtual_camera
from facetasks.gaze.photos.head_pose import HeadFitter
from facetasks.gaze.photos.normaliser import FaceNormaliser
from facetasks.gaze.photos.rig import read_calibration

# As MPIIFaceGaze records them for p00's day01/0087.jpg.
HEAD, CENTRE = np.array([-0.116592, 0.145203, -0.078258]), np.array([13.115961, 38.793429, 428.885427])


def measure(model, options):
    _nominal_angles(model, options.data / "pointing04-photos")
    _recorded_crop(model, options.data / "mpiifacegaze")


def _nominal_angles(model, folder):
    labels = pd.read_csv(folder / "labels.csv", index_col="image")
    table = model.predict(folder)
    table = table.loc[(table["right"] - table["left"]).groupby(table["image"]).idxmax()]
    labels, count = labels.loc[[name.rpartition("/")[2] for name in table["image"]]], len(labels)
    normaliser, size = FaceNormaliser(HeadFitter("ibug-68"), ROTATION_ONLY), cv2.imread(table["image"].iloc[0]).shape
    ours = np.array([normaliser.face(points, size[1::-1]).head[:2] for points in points_of(table)])
    nominal = labels[["pitch_deg", "yaw_deg"]].to_numpy()
    print(f"| Degrees off, in {len(table)} of {count} photos | Pitch | Yaw | Direction |\n|{'---|' * 4}")
    turned = np.abs(nominal[:, 1])
    parts = {"All": turned >= 0} | {f"At a yaw of {yaw}": turned == yaw for yaw in np.unique(turned)}
    for name, guess, rows in [(name, ours, rows) for name, rows in parts.items()] + [("Ahead", 0 * ours, parts["All"])]:
        pitch, yaw = np.abs(guess - nominal)[rows].mean(axis=0)
        direction = angular_error(np.radians(guess), np.radians(nominal))[rows].mean()
        print(f"| {name} | {pitch:.1f} | {yaw:.1f} | {direction:.1f} |")
    print("Slopes against the nominal angles:", *(f"{np.polyfit(nominal[:, a], ours[:, a], 1)[0]:.2f}" for a in (0, 1)))


def _recorded_crop(model, folder):
    calibration, photo = read_calibration(folder / "Camera00.mat"), folder / "day01_0087.jpg"
    (points,), size = points_of(model.predict(photo)), cv2.imread(str(photo)).shape[1::-1]
    face = FaceNormaliser(HeadFitter("ibug-68"), ROTATION_ONLY, calibration).face(points, size)
    recorded, _ = virtual_camera(calibration.camera, rotation_matrix(HEAD), CENTRE, ROTATION_ONLY)
    pixels = np.mgrid[:SIDE, :SIDE].reshape(2, -1, 1).transpose(1, 2, 0).astype(float)
    moved = cv2.perspectiveTransform(pixels, face.view.matrix @ np.linalg.inv(recorded.matrix))
    apart = np.linalg.norm(moved - pixels, axis=2)
    print(
        f"MPIIFaceGaze's {SIDE} px crop: {apart.mean():.1f} px from the recorded pose's, and at most {apart.max():.1f}."
    )
    print(f"The face's centre is at {face.centre.round()} mm, for {CENTRE.round()}.")
