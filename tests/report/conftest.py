import shutil
from dataclasses import replace

import pytest

from facetasks.catalog import read_dataset
from facetasks.data.ingest.prepare import write_store
from facetasks.results.folder import existing_sweep
from tests.fits import sweep_here
from tests.report.support import AWKWARD, SMALL


@pytest.fixture(scope="session")
def awkward_store(gaze_data, tmp_path_factory):
    """Its people's names mean something to HTML, a spreadsheet, LaTeX and matplotlib."""
    dataset, folder = read_dataset(gaze_data), tmp_path_factory.mktemp("awkward")
    names = dict(zip(["p1", "p2", "p3"], AWKWARD, strict=True))
    samples = [replace(s, group=names[s.group], name=f"{names[s.group]}{n}") for n, s in enumerate(dataset.samples)]
    write_store(replace(dataset, samples=samples), folder, 32, False)
    return folder


@pytest.fixture(scope="session")
def gaze_sweep(awkward_store, tmp_path_factory):
    """Two configurations that train, and two that diverge."""
    grid = ["space.model.window_size=[1,2]", "space.train.lr=[3e-3,1000]", "search.race=false"]
    return sweep_here("demo", f"data={awkward_store}", f"storage={tmp_path_factory.mktemp('gaze')}", *SMALL, *grid)


@pytest.fixture
def gaze_copy(gaze_sweep, tmp_path):
    shutil.copytree(gaze_sweep[0].storage.url, tmp_path / "copy")
    return existing_sweep(str(tmp_path / "copy" / gaze_sweep[0].name))


@pytest.fixture(scope="session")
def landmark_sweep(landmark_store, tmp_path_factory):
    """TCAM and its control, on the test faces."""
    folder = tmp_path_factory.mktemp("landmarks")
    settings = ["model.size=debug", "model.image_size=64", "train.epochs=1", "train.precision=fp32"]
    search = ["space.model.tcam.stages=[[4]]", "search.seeds=2", "search.score_on=test"]
    return sweep_here("paper-tcam-placement", f"data={landmark_store.path}", f"storage={folder}", *settings, *search)
