import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facetasks.gaze.geometry import angular_error, to_vector

angles = st.tuples(st.floats(-1.4, 1.4), st.floats(-3, 3)).map(np.array)


def test_positive_pitch_is_up_and_positive_yaw_is_to_the_images_left():
    assert to_vector(np.zeros(2)) == pytest.approx([0, 0, -1])
    assert to_vector(np.array([0.3, 0]))[1] < 0
    assert to_vector(np.array([0, 0.3]))[0] < 0


@given(angles, angles, angles)
def test_the_error_is_a_distance(a, b, c):
    assert angular_error(a, a) == 0
    assert angular_error(a, b) == pytest.approx(angular_error(b, a))
    assert angular_error(a, c) <= angular_error(a, b) + angular_error(b, c) + 1e-9


@given(angles, st.floats(1e-9, 0.1))
def test_a_change_of_pitch_is_measured_exactly_however_small(a, change):
    assert angular_error(a, a + np.array([change, 0])) == pytest.approx(np.degrees(change), rel=1e-5)


def test_a_real_runs_predictions_give_its_recorded_errors(real_data):
    run = np.load(real_data / "mpiifacegaze/lopo-predictions.npz")
    errors = angular_error(run["predicted"], run["truth"]).mean(axis=1)
    assert errors == pytest.approx(run["recorded_error"], abs=1e-3)
    assert errors.mean() == pytest.approx(4.8243, abs=1e-4)
