import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import loadmat

from facetasks.data.crop import render
from facetasks.gaze.geometry import ROTATION_ONLY, SCALED, rotation_matrix, to_angles, to_vector
from facetasks.gaze.normalise import Camera, normalise
from tests.data.support import joined, pixels, prepare, write

CAMERA = Camera(np.array([[1000.0, 0, 640], [0, 1000, 360], [0, 0, 1]]))
# Head rotation, face centre and target of p00's day01/0005.jpg and 0087.jpg.
FIRST = np.array(
    [[-0.232179, 0.055685, 0.018205], [27.792112, 23.422692, 524.537075], [11.040978, 166.869249, -27.728178]]
)
SECOND = np.array(
    [[-0.116592, 0.145203, -0.078258], [13.115961, 38.793429, 428.885427], [-127.790719, 4.621111, -12.02531]]
)


def triples(reach):
    return st.tuples(*[st.floats(-reach, reach)] * 3).map(np.array)


def normalised(row, convention=ROTATION_ONLY, camera=CAMERA):
    return normalise(camera, rotation_matrix(row[0]), row[1], row[2], convention)


def lands(view, pixel):
    x, y, w = view.matrix @ [*pixel, 1]
    return [x / w, y / w]


@pytest.mark.parametrize(
    ("row", "convention", "expected"),
    [
        (FIRST, ROTATION_ONLY, [-0.298274, -0.026523]),
        (FIRST, SCALED, [-0.263194, -0.023244]),
        (SECOND, ROTATION_ONLY, [0.008020, 0.278182]),
        (SECOND, SCALED, [0.005867, 0.202264]),
    ],
)
def test_the_published_labels(row, convention, expected):
    np.testing.assert_allclose(normalised(row, convention)[1], expected, atol=1e-6)


def test_the_published_pixels(real_data):
    view, _ = normalised(FIRST, camera=Camera(loadmat(real_data / "mpiifacegaze/Camera00.mat")["cameraMatrix"]))
    np.testing.assert_allclose(
        [lands(view, (594, 366)), lands(view, (726, 496))], [[40.9, 76.9], [153.6, 184.3]], atol=0.06
    )


def test_the_real_photo_comes_out_with_its_face_in_the_middle(real_data, tmp_path):
    folder = tmp_path / "p00"
    write(folder / "p00.txt", [f"0087.jpg {joined(range(14))} {joined(SECOND[[0, 1, 1, 2]])} left"])
    (folder / "0087.jpg").symlink_to(real_data / "mpiifacegaze/day01_0087.jpg")
    (folder / "Calibration").mkdir()
    (folder / "Calibration/Camera.mat").symlink_to(real_data / "mpiifacegaze/Camera00.mat")
    face, undistorted = (pixels(prepare(folder, 224, undistort=choice))[0] for choice in (False, True))
    red, _, blue = face[90:150, 70:154].mean(axis=(0, 1))
    assert red > blue + 10  # skin
    assert (face[50:190, 50:174].sum(axis=2) > 0).all()  # the photo is black but for the face
    assert 0 < np.abs(face - undistorted).mean() < 2


@given(triples(0.6), triples(150), triples(300))
def test_the_face_is_centred_and_level_and_the_gaze_keeps_its_angle_to_the_camera(head, offset, target):
    centre = offset + np.array([0, 0, 600])
    view, gaze = normalised([head, centre, target])

    def seen(point):
        return lands(view, (CAMERA.matrix @ point / point[2])[:2])

    np.testing.assert_allclose(seen(centre), [112, 112], atol=1e-6)
    assert seen(centre + 30 * rotation_matrix(head)[:, 0])[1] == pytest.approx(112)
    cosine = (target - centre) @ -centre / np.linalg.norm(target - centre) / np.linalg.norm(centre)
    assert -to_vector(gaze)[2] == pytest.approx(cosine)


@given(st.floats(-1.5, 1.5), st.floats(-3.1, 3.1), st.floats(0.01, 100))
def test_angles_and_vectors_are_inverses(pitch, yaw, length):
    np.testing.assert_allclose(to_angles(length * to_vector(np.array([pitch, yaw]))), [pitch, yaw], atol=1e-9)


@pytest.mark.parametrize("size", [224, 448])
def test_undistorting_puts_an_off_centre_face_back_in_the_middle(size):
    centre, distortion = np.array([220.0, 100, 500]), np.array([-0.3, 0, 0, 0, 0])
    spot = cv2.projectPoints(centre[None], np.zeros(3), np.zeros(3), CAMERA.matrix, distortion)[0].ravel()
    photo = cv2.circle(np.zeros((720, 1280, 3), np.uint8), spot.round().astype(int).tolist(), 4, (255,) * 3, -1)
    view, _ = normalised([np.zeros(3), centre, np.zeros(3)], camera=Camera(CAMERA.matrix, distortion))
    np.testing.assert_allclose(np.argwhere(render(photo, view, size)[..., 0]).mean(axis=0), size / 2, atol=size / 224)


def test_a_face_given_in_metres_is_caught():
    with pytest.raises(ValueError, match="mm before the camera"):
        normalised(FIRST / 1000)
