import shutil
from dataclasses import replace

import pytest

from facetasks.catalog import read_dataset
from facetasks.data.ingest.prepare import write_store
from facetasks.report.html.sweep_page import sweep_page
from facetasks.results.folder import SweepFolder, existing_sweep
from tests.fits import sweep_here
from tests.report.support import AWKWARD, HOSTILE, SMALL
from tests.simulated.reported import write_sweep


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


@pytest.fixture(scope="session")
def gaze_page(gaze_sweep):
    return sweep_page(*gaze_sweep, with_faces=True)


@pytest.fixture(scope="session")
def landmark_page(landmark_sweep):
    return sweep_page(*landmark_sweep, with_faces=True)


@pytest.fixture(scope="session")
def seeds_sweep(tmp_path_factory):
    """15 people and two seeds, made up. The second best has collapsed once, and the third lacks most of its fits."""
    setup, snapshot = write_sweep(tmp_path_factory.mktemp("seeds"), 6, 15, 12, "search.seeds=2", "train.epochs=3")
    places = {snapshot.rows[index].id: place for place, index in enumerate(snapshot.table().ranking())}
    names = ["Best", HOSTILE, "Partial", None, None, None]
    rows = [row.replace(name=names[places[row.id]]) for row in snapshot.rows]
    cells = [
        cell.replace(status="collapsed") if (places[cell.config], cell.fold, cell.seed) == (1, "p00", 0) else cell
        for cell in snapshot.cells
        if places[cell.config] != 2 or (cell.fold, cell.seed) in snapshot.columns[:3]
    ]
    return SweepFolder.of(setup.run), snapshot.replace(rows=rows, cells=cells)


@pytest.fixture(scope="session")
def seeds_page(seeds_sweep):
    return sweep_page(*seeds_sweep, with_faces=False)
