"""Leave-one-person-out on real people. docs/benchmarks.md says what each dataset is, and is not."""

import pytest

from tests.commands import facetasks, read_json, results

SMALL = ["model.size=debug", "model.image_size=32", "train.batch_size=32", "train.precision=fp32"]
RATES = ["model.window_size=2", "train.backbone_lr=none", "space.train.lr=[3e-3, 1e-7]"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dataset", "people", "share_of_baseline"),
    [("pointing04", 15, 0.6), pytest.param("ut-eyes", 10, 0.85, marks=pytest.mark.long)],
)
def test_a_sweep_learns_from_the_other_people(dataset, people, share_of_baseline, real_data, tmp_path):
    settings = [f"data={real_data / dataset}", *SMALL, *RATES, "train.epochs=2"]
    facetasks("sweep", "gaze", *settings, cwd=tmp_path)
    best, rows = read_json(tmp_path / "runs/gaze/summary.json")["best"], results(tmp_path / "runs/gaze")
    assert best["params"] == {"train.lr": 3e-3} and best["score"] < share_of_baseline * best["baseline"]
    assert len({row["fold"] for row in rows if row["config"] == best["config"]}) == people
    assert len(rows) < 1.5 * people  # the race drops the rate that learns nothing
    assert "The best faces" in (tmp_path / "runs/gaze/report.html").read_text()
