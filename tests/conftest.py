import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests import drawn, null_gpu

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("null_gpu") and not null_gpu.is_loaded():
        pytest.skip("`make test-null-gpu` runs it")
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA GPU")


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """No test may reach the developer's cluster, server, bucket or cache."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("RAY_", "MLFLOW_", "AWS_", "FACETASKS_")) and not name.startswith("FACETASKS_TEST_"):
                patch.delenv(name)
        patch.setenv("FACETASKS_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("FACETASKS_DETECTOR", "cascade")  # it asks no hub
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("FACETASKS_TEST_DATA"):
        pytest.skip("FACETASKS_TEST_DATA is not set")
    return Path(os.environ["FACETASKS_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def gaze_data(tmp_path_factory):
    """A GazeHub folder: three people of 48 drawn faces each."""
    return drawn.write_gazehub(tmp_path_factory.mktemp("gazehub"), people=3, faces=48)


@pytest.fixture(scope="session")
def landmark_data(tmp_path_factory):
    """A 300W folder: 48 training and 8 test faces."""
    return drawn.write_300w(tmp_path_factory.mktemp("300w"), train=48, test=8)


@pytest.fixture(scope="session")
def gaze_store(gaze_data, tmp_path_factory):
    from facetasks.catalog import prepare

    return prepare(str(gaze_data), str(tmp_path_factory.mktemp("stores") / "gaze"), 32)


@pytest.fixture(scope="session")
def landmark_store(landmark_data, tmp_path_factory):
    from facetasks.catalog import prepare

    return prepare(str(landmark_data), str(tmp_path_factory.mktemp("stores") / "landmarks"), 64)
