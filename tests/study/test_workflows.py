"""The scripts in workflows/. The two papers' also run as cluster jobs, under `make test-long`."""

import csv
import statistics
import sys

import pytest

from tests.commands import ROOT, facetasks, read_json


def workflow(name, *settings, **options):
    return facetasks(ROOT / f"workflows/{name}.py", *settings, program=[sys.executable], **options)


@pytest.mark.parametrize("name", ["gaze_paper", "tcam_paper", "cross_dataset"])
def test_it_is_short_has_help_and_refuses_data_of_two_tasks(name, gaze_store, landmark_store, tmp_path):
    assert len((ROOT / f"workflows/{name}.py").read_text().splitlines()) < 60
    assert f"usage: {name}.py data=" in workflow(name, "--help", cwd=tmp_path).stdout
    said = workflow(name, f"data={gaze_store.path},{landmark_store.path}", cwd=tmp_path, expect=2).stderr
    assert "data, and the task is" in said and not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_cross_dataset_matrix_of_two_sets_of_real_people(real_data, tmp_path):
    with (real_data / "pointing04/labels.csv").open() as file:
        header, *rows = csv.reader(file)
    for name, people in (("left", ("p01", "p02", "p03")), ("right", ("p04", "p05", "p06"))):
        own = [[real_data / "pointing04" / image, *rest] for image, *rest in rows if rest[0] in people]
        with (tmp_path / f"{name}.csv").open("w") as file:
            csv.writer(file).writerows([header, *own])
    small = "model.size=debug model.name=plain model.image_size=24 train.epochs=6 train.batch_size=32 train.lr=5e-3"
    workflow("cross_dataset", "data=left.csv,right.csv", "search.seeds=2", *small.split(), cwd=tmp_path)
    with (tmp_path / "runs/cross-dataset/report/across-datasets-results.csv").open() as file:
        matrix = {row["model"]: row for row in csv.DictReader(file)}
    steps = {
        step["name"]: step["evaluation"] for step in read_json(tmp_path / "runs/cross-dataset/study.json")["steps"]
    }
    for source, target in (("left", "right"), ("right", "left")):
        row, scores = matrix[f"trained on {source}"], [steps[f"{source}-seed{n}-on-{target}"]["score"] for n in (0, 1)]
        assert row[source] == "" and float(row[target]) < 0.8 * float(matrix[f"baseline from {source}"][target])
        assert [float(row[target]), float(row[f"{target}, SD"])] == pytest.approx(
            [statistics.mean(scores), statistics.stdev(scores)]
        )
