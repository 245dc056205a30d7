"""What must not grow with a sweep, counted in work, simulated time and pages."""

import sys

import pytest

from facetasks.data.store import IMAGES
from facetasks.search.space.space import load_space
from tests.simulated.slots import simulate_slots
from tests.simulated.sweep import PEOPLE, grid, overrides, write_store
from tests.simulated.workers import reused_worker, train

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return write_store(tmp_path_factory.mktemp("scale") / "store", PEOPLE, faces=4)


@pytest.mark.parametrize(("configurations", "settings"), [(1008, grid(12, 12)), (130, [])], ids=["grid", "proposals"])
def test_slots_are_busy_until_the_last_fits(store, tmp_path, configurations, settings):
    space = load_space("gaze", [*overrides(store, tmp_path, configurations, epochs=1), *settings])
    use = simulate_slots(space, slots=64, fit_seconds=600, driver_seconds=0.1)
    assert use.fits >= configurations + 15 and use.until_last_fits > 0.9


def test_slots_that_wait_for_a_slow_driver_count_as_idle(store, tmp_path):
    space = load_space("gaze", [*overrides(store, tmp_path, 196, epochs=1), *grid(7, 4)])
    assert simulate_slots(space, slots=64, fit_seconds=600, driver_seconds=20).until_last_fits < 0.6


@linux_only
def test_a_worker_reads_the_store_through_shared_pages_and_keeps_no_copy(store, tmp_path):
    import psutil

    def anonymous():
        return sum(part.anonymous for part in psutil.Process().memory_maps())

    train(write_store(tmp_path / "warm-up", people=3, faces=8, side=224), tmp_path, batch_size=8)
    large = write_store(tmp_path / "large", people=3, faces=200, side=224)
    size, before = (large / IMAGES).stat().st_size, anonymous()
    train(large, tmp_path, batch_size=8)
    mapped = [part for part in psutil.Process().memory_maps() if part.path == str(large / IMAGES)]
    assert sum(part.rss - part.anonymous for part in mapped) > 0.9 * size
    assert anonymous() - before < size / 2


@pytest.mark.slow
@linux_only
@pytest.mark.long
def test_a_reused_worker_does_not_grow(tmp_path):
    sizes = reused_worker(write_store(tmp_path / "store", people=3, faces=8), tmp_path, fits=200)
    assert sizes[-1] - sizes[19] < 10e6  # keeping each fit's network and moments would take 70 MB
