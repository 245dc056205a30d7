"""Each fails when a release of Ray changes a private or undocumented part that we use."""

import json
import sys

import pytest

from facetasks.runtime.ray.private import is_in_uploaded_folder
from tests.commands import ROOT, facetasks
from tests.runtime.empty_trials import WAIT_SECONDS
from tests.simulated.sweep import PEOPLE, overrides, write_store


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("empty-trials")
    settings = [*overrides(write_store(folder / "store", PEOPLE, faces=4), folder, 4, epochs=2), "search.race=false"]
    done = facetasks(*settings, cwd=ROOT, program=[sys.executable, "-m", "tests.runtime.empty_trials"])
    return json.loads(done.stdout.splitlines()[-1])


def test_tune_lets_go_of_ended_trials(seen):
    assert seen["fits"] == 60 and 0 < seen["most_trials"] < 10


def test_a_worker_that_is_slow_to_start_is_not_replaced(seen):
    assert seen["workers"] == 2


def test_tune_adds_no_progress_callback_of_its_own(seen):
    assert seen["progress_callbacks"] == ["Silent"]


def test_a_sweep_that_waits_for_another_holds_no_worker_and_then_goes_on(seen):
    assert seen["has_freed_all"] and seen["fits"] == 60


def test_a_sweep_does_not_spin_while_it_waits(seen):
    assert 0 < seen["asked_while_idle"] <= 3 * WAIT_SECONDS


def test_a_local_ray_is_on_loopback(seen):
    assert seen["addresses"] == ["127.0.0.1"]


def test_ray_still_consults_the_switch_that_keeps_it_on_loopback():
    """Only read, not tried: with the switch on, Ray would route towards a public DNS server."""
    from ray._private.services import get_node_ip_address

    assert {"ray_constants", "ENABLE_RAY_CLUSTER"} <= set(get_node_ip_address.__code__.co_names)


def test_the_folder_into_which_ray_unpacks_a_job_is_recognised(tmp_path):
    from ray._private.runtime_env.working_dir import WorkingDirPlugin

    WorkingDirPlugin(str(tmp_path), gcs_client=None)
    (unpacked,) = tmp_path.iterdir()
    assert is_in_uploaded_folder(unpacked / "package/runs") and not is_in_uploaded_folder(tmp_path / "runs")
