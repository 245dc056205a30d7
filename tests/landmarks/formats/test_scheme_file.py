import json
from dataclasses import asdict

import numpy as np
import pytest

from facetasks.catalog import TASKS
from facetasks.config import build
from facetasks.data.store import Manifest
from facetasks.errors import UserError
from facetasks.landmarks.formats.scheme_file import read_scheme
from facetasks.landmarks.schemes import SCHEMES
from tests.data.support import joined, prepare, read, refusal, write
from tests.landmarks.formats import writers

TASK, FIVE = TASKS["landmarks"], "\n".join(writers.FIVE_POINTS)


@pytest.mark.parametrize(("count", "mirror"), [(5, [1, 0, 2, 4, 3]), (106, [1, 0, 2, 4, 3, *range(5, 106)])])
def test_any_number_of_points_is_scored_and_learnt_with_no_code(tmp_path, count, mirror):
    import torch

    scheme = write(tmp_path / "mine.yaml", [FIVE.replace("5", str(count))])
    store = prepare(writers.table(tmp_path / "faces", count), units="pixels", scheme=str(scheme))
    scheme.unlink()
    labels, convention = store.labels[np.arange(2)], store.manifest.convention
    off = (labels.label + np.array([3, 4]) - labels.box[:, None, :2]) / (
        labels.box[:, None, 2:] - labels.box[:, None, :2]
    )
    lengths = np.linalg.norm(labels.label[:, 0] - labels.label[:, 1], axis=1)
    np.testing.assert_allclose(TASK.errors(off, labels, convention), 500 / lengths)
    assert set(TASK.other_metrics(off, labels, convention)) == {"failure_rate", "auc"}

    as_in_a_model = Manifest(**json.loads(json.dumps(asdict(store.manifest))))
    recipe = build(TASK.recipe, {"task": "landmarks", "model.size": "debug", "model.image_size": 64})
    network, targets = TASK.network(recipe, as_in_a_model, None), torch.tensor(TASK.targets(labels)).float()
    network.adapt(targets.mean(0))
    output = network(torch.rand(2, 3, 64, 64))
    assert network.loss(output, targets).isfinite()
    assert (network.decode(output).shape, network.mirror.tolist()) == (targets.shape, mirror)


def test_an_unknown_count_needs_a_scheme_that_fits(tmp_path):
    root = writers.table(tmp_path, 7)
    assert "has 7 points a face, and needs a scheme" in refusal(root, units="pixels")
    assert "the scheme ibug-68 has 68" in refusal(root, units="pixels", scheme="IBUG-68")


def test_a_schemes_name_follows_its_meaning(tmp_path):
    def name(text):
        return read_scheme(write(tmp_path / "a.yaml", [text])).name

    assert name(FIVE) == name("Points: 5\nmirror: [[4, 3], [0, 1]]\nnormalizer: [[1], 0]")
    assert name(FIVE) != name(FIVE.replace("r: [0, 1]", "r: [0, 2]"))
    assert (
        name(json.dumps({"points": 29, "mirror": SCHEMES["cofw-29"].mirror_pairs, "normaliser": [8, 9]})) == "cofw-29"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FIVE.replace("4", "5"), "no point 5: they count from 0"),
        (FIVE.replace("3", "1"), "point 1 is listed twice"),
        (FIVE.replace("r: [0, 1]", "r: [1, 1]"), "two different ends"),
        (FIVE.replace("mirror", "flip"), "mirror: field required"),
        ("a: &a [1]\nb: [*a, *a]", "no aliases"),
        ("[" * 5000, "no deep nesting"),
        ("points: [", "not YAML"),
    ],
    ids=range(7),
)
def test_a_bad_scheme_says_what_is_wrong(tmp_path, text, message):
    with pytest.raises(UserError, match=rf"(?s)a\.yaml.*{message}"):
        read_scheme(write(tmp_path / "a.yaml", [text]))


@pytest.mark.parametrize(("pairs", "warned"), [("[[0, 1], [3, 4]]", False), ("[[0, 1]]", True)])
def test_mirror_pairs_that_do_not_fit_the_faces_are_noticed(tmp_path, pairs, warned):
    face = np.array([[30, 30], [70, 30], [50, 50], [35, 70], [65, 70]])
    rows = [f"{n}.png,{joined(face + n, ',')}" for n in range(20)]
    write(tmp_path / "a.csv", ["image," + ",".join(f"x_{n},y_{n}" for n in range(1, 6)), *rows])
    write(tmp_path / "scheme.yaml", [FIVE.replace("[[0, 1], [3, 4]]", pairs)])
    assert bool(read(tmp_path, units="pixels").notes) == warned


@pytest.mark.parametrize("scheme", SCHEMES.values(), ids=SCHEMES)
def test_the_built_in_pairs_mirror_the_real_mean_faces(real_data, scheme):
    face = np.loadtxt(real_data / f"mean-faces/{scheme.count}.txt").reshape(-1, 2)
    face -= face.mean(axis=0)
    nearest = np.linalg.norm(face[:, None] * [-1, 1] - face, axis=2)
    assert (nearest[range(scheme.count), scheme.mirror] < nearest.min(axis=1) + 0.02).all()
