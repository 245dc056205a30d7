import pytest

from tests.cluster.stack import whole_stack


@pytest.fixture(scope="session")
def stack(gaze_data, landmark_data):
    with whole_stack({"gaze": gaze_data, "300w": landmark_data}) as stack:
        yield stack
