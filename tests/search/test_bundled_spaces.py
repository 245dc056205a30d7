"""Every bundled space, at debug size, from its YAML to its report."""

import pytest

from facetasks.report.answer import NO_BETTER
from facetasks.report.html.sweep_page import sweep_page
from facetasks.search.space.proposer import Proposer
from facetasks.search.space.space import load_space
from facetasks.search.space.space_file import BUNDLED
from facetasks.training.optimiser import rate_factor
from tests.fits import sweep_here

PAPERS = {
    "paper-gaze-windows": 7,
    "paper-gaze-people": 2,
    "paper-gaze-ablation": 3,
    "paper-tcam": 1,
    "paper-tcam-branches": 4,
    "paper-tcam-order": 3,
    "paper-tcam-local": 3,
    "paper-tcam-placement": 16,
}
NAMES = sorted(path.stem for path in BUNDLED.glob("*.yaml"))


def test_the_papers_spaces_train_every_cell_of_their_tables():
    spaces = {name: load_space(name) for name in NAMES if name.startswith("paper-")}
    assert {name: len(Proposer(space).enumerated) for name, space in spaces.items()} == PAPERS
    assert not any(space.run.search.race for space in spaces.values())
    assert [name for name in NAMES if load_space(name).run.search.score_on == "test"] == ["paper-tcam"]


@pytest.mark.parametrize("name", PAPERS)
def test_the_rate_of_each_epoch_is_the_papers(name):
    train = load_space(name).base.recipe.train
    rates = [train.lr * rate_factor(train, epoch, train.epochs) for epoch in range(train.epochs)]
    warmed_up = [5e-4 / 3, 5e-4 * 2 / 3] + [5e-4] * 28
    assert rates == pytest.approx(warmed_up if "gaze" in name else [1e-3] * 40 + [1e-4] * 25 + [1e-5] * 15)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_it_runs_from_end_to_end(name, gaze_store, landmark_store, tmp_path):
    small = ["model.size=debug", "train.epochs=1", "train.batch_size=48", "train.precision=fp32", "search.seeds=1"]
    if load_space(name).task.name == "gaze":
        small += [f"data={gaze_store.path}", "model.image_size=56", "search.folds=p1"]
    else:
        small += [f"data={landmark_store.path}", "model.image_size=64"]
    rows = PAPERS.get(name, 2 if name == "gaze-backbones" else 3)  # a debug network has no backbone to vary
    folder, snapshot = sweep_here(name, f"storage={tmp_path}", *small, f"search.max_configs={rows}")
    assert snapshot.table().complete.tolist() == [True] * rows
    assert len({cell.score for cell in snapshot.cells}) > 1 or name == "paper-tcam"
    page = sweep_page(folder, snapshot, with_faces=True)
    assert page.missing == [] and page.cards[0].label in ("Winner", NO_BETTER)  # it is barely trained
    maps = [exhibit for exhibit in page.exhibits if getattr(exhibit, "name", "").startswith("feature-maps")]
    assert len(maps) == {"paper-gaze-people": 2, "paper-gaze-ablation": 3}.get(name, snapshot.task == "gaze")
