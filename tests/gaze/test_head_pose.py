import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from facetasks.errors import UserError
from facetasks.gaze.geometry import degrees_between, rotation_matrix
from facetasks.gaze.normalise import Camera
from facetasks.gaze.photos.head_pose import SCHEMES, HeadFitter, HeadPose
from facetasks.gaze.photos.rig import Calibration, read_calibration, read_screen

MATRIX, LENS = np.array([[900, 0, 630], [0, 910, 350], [0, 0, 1.0]]), np.array([-0.2, 0.1, 0.001, 0.002, 0.01])


@given(st.integers(0, 9999), st.sampled_from(SCHEMES))
def test_a_projected_head_gives_its_pose_back(seed, scheme):
    rng, fitter, points = np.random.default_rng(seed), HeadFitter(scheme), np.zeros((98, 2))
    turn, place = rng.uniform(-0.8, 0.8, 3), rng.uniform([-150, -100, 400], [150, 100, 2000])
    points[fitter.numbers] = cv2.projectPoints(fitter.face, turn, place, MATRIX, LENS)[0][:, 0]
    pose = fitter.fit(points, Camera(MATRIX, LENS))
    assert pose.rotation == pytest.approx(rotation_matrix(turn), abs=1e-3)
    assert pose.translation == pytest.approx(place, abs=0.5)


def test_pitch_is_up_yaw_is_to_the_images_left_and_roll_is_clockwise():
    def angles(*turn):
        return HeadPose(rotation_matrix(np.array(turn)), np.zeros(3)).angles()

    assert np.array([angles(-0.3, 0, 0), angles(0, 0.3, 0), angles(0, 0, 0.3)]) == pytest.approx(0.3 * np.eye(3))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_schemes_mean_face_looks_straight_ahead(real_data, scheme):
    points = np.loadtxt(real_data / f"mean-faces/{scheme[-2:]}.txt").reshape(-1, 2)
    pose = HeadFitter(scheme).fit((points - 0.5) * 200 + MATRIX[:2, 2], Camera(MATRIX))
    assert degrees_between(pose.rotation.T, np.eye(3)).max() < 12


def test_a_calibration_reads_the_same_as_every_tool_writes_it(tmp_path):
    for name in ("opencv.yml", "opencv.json"):
        storage = cv2.FileStorage(str(tmp_path / name), cv2.FILE_STORAGE_WRITE)
        storage.write("camera_matrix", MATRIX)
        storage.write("distortion_coefficients", LENS[None])
        storage.release()
    (tmp_path / "old.yml").write_text("%YAML:1.0\n" + (tmp_path / "opencv.yml").read_text().partition("\n")[2])
    savemat(tmp_path / "mpii.mat", {"cameraMatrix": MATRIX, "distCoeffs": LENS})
    np.savez(tmp_path / "tutorial.npz", mtx=MATRIX, dist=LENS[None])
    (tmp_path / "own.json").write_text(json.dumps({"K": MATRIX.tolist(), "dist_coeff": LENS.tolist()}, indent="\t"))
    named = zip(["FX", "fy", "cx", "cy", "k1", "k2", "p1", "p2", "k3"], [900, 910, 630, 350, *LENS], strict=True)
    (tmp_path / "typed.yaml").write_text("".join(f"{name}: {value}\r\n" for name, value in named))
    for file in tmp_path.iterdir():
        camera = read_calibration(file).camera
        assert (camera.matrix, camera.distortion) == (pytest.approx(MATRIX), pytest.approx(LENS)), file


def test_a_calibration_is_scaled_with_the_image_and_refused_for_another_shape():
    sized = Calibration(Camera(MATRIX), (1280, 720))
    assert sized.at_size((640, 360)).matrix[0].tolist() == [450, 0, 314.75]
    for calibration, size in ((sized, (640, 480)), (Calibration(Camera(MATRIX)), (640, 360))):
        with pytest.raises(UserError, match="640x"):
            calibration.at_size(size)


@pytest.mark.parametrize(
    ("top_left", "top_right", "bottom_left", "message"),
    [
        ([-250, 0, 0], [250, 0, 0], [-250, 300, 0], "faces away from the person"),
        ([0.25, 0, 0], [-0.25, 0, 0], [0.25, 0.3, 0], "is 0.5 by 0.3 mm"),
        ([30, 0, 0], [-30, 0, 0], [30, 34, 0], "is 60 by 34 mm"),
        ([250, 0, 0], [-250, 0, 0], [-250, 300, 0], "no right angle"),
        ([250, 0], [-250, 0, 0], [250, 300, 0], "top_left should be 3 numbers"),
    ],
)
def test_a_screen_that_cannot_be_is_refused(tmp_path, top_left, top_right, bottom_left, message):
    corners = {"Top left": top_left, "top_right": top_right, "bottomLeft": bottom_left}
    (tmp_path / "screen.json").write_text(json.dumps(corners | {"pixels": [1920, 1080]}))
    with pytest.raises(UserError, match=message):
        read_screen(tmp_path / "screen.json")
