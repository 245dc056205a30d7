"""The manual's examples, run as they are printed."""

import re
import sys

import cv2
import numpy as np
import pytest
import scipy.io

from facetasks.data.store import Store
from tests.commands import ROOT, facetasks, mlflow_runs, read_json, results
from tests.data.support import backdrop, save


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.slow
def test_an_own_task_and_network_are_raced_resumed_and_retrained_after_an_edit(tmp_path):
    code = examples("extending.md", "python")[0]
    (tmp_path / "reading.py").write_text(code + "\nimport helper\n")
    (tmp_path / "helper.py").write_text("")
    (tmp_path / "reading.yaml").write_text(examples("extending.md", "yaml")[0])
    output = facetasks("sweep", "reading.yaml", cwd=tmp_path).stdout
    summary = read_json(tmp_path / "runs/reading/summary.json")
    assert summary["metric"] == "yaw_error" and summary["best"]["score"] < summary["best"]["baseline"] * 0.8
    assert len(mlflow_runs(f"sqlite:///{tmp_path}/runs/mlflow.db", "reading")[1]["configuration"]) == 2
    assert "yaw_error" in output and "Trained 0 fits" in facetasks("sweep", "reading.yaml", cwd=tmp_path).stdout

    row = results(tmp_path / "runs/reading")[0]
    one = facetasks(
        "fit", "runs/reading", "resources.cpus=1", "--config", row["config"], "--fold", row["fold"], cwd=tmp_path
    )
    assert float(re.search(r"finished (\S+)", one.stdout)[1]) == pytest.approx(float(row["score"]), rel=0.02)

    (tmp_path / "helper.py").write_text("EDITED = True\n")
    assert "already done" not in facetasks("plan", "reading.yaml", cwd=tmp_path).stdout
    (tmp_path / "helper.py").write_text("")
    assert "already done" in facetasks("plan", "reading.yaml", cwd=tmp_path).stdout


def test_an_own_format_is_prepared_with_its_own_option(tmp_path):
    (tmp_path / "listed.py").write_text(examples("extending.md", "python")[1])
    save(tmp_path / "faces/a.png", backdrop(0, 32, 32))
    (tmp_path / "faces/gaze.txt").write_text("a.png anna 0.25 -0.5\n")
    facetasks("prepare", "faces", "--out", "store", "--task", "listed:Listed", "--read", "yaw_first=true", cwd=tmp_path)
    assert Store(tmp_path / "store").labels.label.tolist() == [[-0.5, 0.25]]


@pytest.mark.slow
def test_the_python_example_sweeps_and_trains_in_one_process(tmp_path):
    (tmp_path / "example.py").write_text(examples("using.md", "python")[0])
    output = facetasks(cwd=tmp_path, program=[sys.executable, "example.py"]).stdout
    assert "models:/pilot/1" in output and 0 < float(output.split()[-1]) < 20


def test_the_normalising_example_gives_the_crop_that_prepare_does(real_data):
    namespace = {}
    exec(examples("photos.md", "python")[0], namespace)
    camera = scipy.io.loadmat(real_data / "mpiifacegaze/Camera00.mat")["cameraMatrix"]
    photo = np.zeros((720, 1280, 3), np.uint8)
    cv2.circle(photo, (594, 366), 3, (255, 255, 255), -1)
    crop = namespace["normalised_crop"](
        photo, camera, [-0.232179, 0.055685, 0.018205], [27.792112, 23.422692, 524.537075]
    )
    moments = cv2.moments(crop[..., 0])
    assert [moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]] == pytest.approx([40.9, 76.9], abs=0.2)
