import numpy as np
import pytest

from facetasks.catalog import TASKS
from facetasks.config import SearchSettings
from facetasks.gaze.geometry import angular_error
from tests.data.support import prepare, read, refusal, write
from tests.gaze.formats import writers


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["Face Left Right Grid Origin whicheye 2DPoint"], "points on a screen"),
        (["Image Origin WhichEye 3DGaze 3DHead 2DGaze"], "eye crops"),
        (["face gaze head origin cam_index frame_index normmat"], "ETH-XGaze"),
        (["Face Left Right Origin 3DGaze 2DGaze", "train/Face/1.jpg a b c 0,0,-1 0,0"], "Gaze360"),
        (["Face 2DGaze", "p1/face/1.jpg 12,-7", "p1/face/2.jpg 0.5,1", "p1/face/3.jpg 9,9"], "degrees given as rad"),
        (["Face 2DGaze 3DGaze", *(f"p1/face/{n}.jpg 0.3,0 0,-0.2955,-0.9553" for n in (1, 2))], "swapped"),
        (["Face 2DGaze"], "has no samples"),
    ],
)
def test_what_is_not_gazehub_is_refused_even_when_skipping(tmp_path, lines, message):
    write(tmp_path / "Label/p1.label", lines)
    said = refusal(tmp_path, skip_bad=True)
    assert "p1.label" in said and message in said


@pytest.mark.parametrize(
    ("yaw", "found"), [(0.2558, "rotation-and-scaling"), (0.3137, "rotation-only"), (0, "unknown")]
)
def test_one_known_row_tells_the_convention(tmp_path, yaw, found):
    write(tmp_path / "Label/p00.label", ["Face Origin 2DGaze", f"p00\\face\\1.jpg day08\\0069.jpg {yaw},0"])
    assert read(tmp_path).convention == found


def test_a_known_convention_is_converted_and_an_unknown_one_is_stated(tmp_path):
    converted = read(writers.gazehub(tmp_path / "a", "eyediap"), convention="rotation-and-scaling")
    np.testing.assert_allclose([s.label for s in converted.samples], [face.scaled_angles for face in writers.FACES])
    stated = read(writers.gazehub(tmp_path / "b", "mpii"), convention="rotation-and-scaling")
    np.testing.assert_allclose([sample.label for sample in stated.samples], writers.GAZES)
    assert converted.convention == stated.convention == "rotation-and-scaling"
    assert "taken to be" in stated.notes[0]
    assert "Smat" in refusal(writers.gazehub(tmp_path / "c", "pnp"), convention="rotation-and-scaling")


def test_scaled_labels_convert_back(tmp_path):
    row = "p00/face/1.jpg day08/0069.jpg 0.2558,0 1,1,1.24"
    write(tmp_path / "Label/p00.label", ["Face Origin 2DGaze Smat", row])
    assert read(tmp_path, convention="rotation-only").samples[0].label[1] == pytest.approx(0.3137, abs=1e-3)


def test_an_image_path_may_hold_spaces(tmp_path):
    write(tmp_path / "Label/a.label", ["Face Left Origin 2DGaze", "Anna B/face/no 1.jpg Anna B/left/1.jpg x 0.2,0.1"])
    (sample,) = read(tmp_path).samples
    assert (sample.name, sample.group, sample.label.tolist()) == ("Anna B/face/no 1.jpg", "anna b", [0.1, 0.2])


def test_the_real_eyediap_labels_give_the_known_baselines(real_data):
    dataset = read(real_data / "eyediap-labels")
    assert (dataset.convention, dataset.problems) == ("rotation-only", [])
    gazes, people = np.array([s.label for s in dataset.samples]), np.array([s.group for s in dataset.samples])
    assert dataset.official == {"people": len(set(people)), "train": len(gazes)}
    baselines = [
        angular_error(np.median(gazes[people != person], axis=0), gazes[people == person]).mean()
        for person in dict.fromkeys(people)
    ]
    np.testing.assert_allclose(
        [*baselines[:2], baselines[-1], np.mean(baselines)], [10.360, 9.640, 10.005, 10.043], atol=1e-3
    )


def test_cluster_files_serve_as_fold_lists(tmp_path):
    root = writers.gazehub(tmp_path, "eyediap")
    for number in (0, 1):
        write(root / f"ClusterLabel/Cluster{number}.label", [(root / f"Label/p{number + 1}.label").read_text()])
    folds = TASKS["gaze"].folds(prepare(root).labels, SearchSettings(fold_lists=str(root / "ClusterLabel")))
    assert {fold.name: fold.held_out.tolist() for fold in folds} == {"Cluster0": [0, 1, 2], "Cluster1": [3, 4, 5]}


def label_file(path, *people):
    return write(path, ["Face 2DGaze", *(f"{person}/face/0.jpg 0.1,0.2" for person in people)])


@pytest.mark.parametrize(
    ("files", "tested"),
    [
        ({"train.label": ["a", "b"], "Test.label": ["c"]}, ["c"]),
        ({"train/a.label": ["a"], "train/b.label": ["b"], "test/c.label": ["c"]}, ["c"]),
        ({"a.label": ["a"], "b.label": ["b"], "test1.label": ["test1"]}, []),
        ({f"{side}/train{n}.label": [person] for side in ("train", "test") for n, person in enumerate("abc")}, []),
    ],
    ids=["by name", "by folder", "a person's own name", "as RT-GENE repeats them"],
)
def test_a_label_files_name_or_folder_gives_the_split(tmp_path, files, tested):
    for name, people in files.items():
        label_file(tmp_path / "Label" / name, *people)
    (tmp_path / "Image").mkdir()
    dataset = read(tmp_path)
    assert [sample.group for sample in dataset.samples if sample.split == "test"] == tested
    assert (len(dataset.samples), dataset.problems) == (3, [])
    assert all(sample.image.is_relative_to(tmp_path / "Image") for sample in dataset.samples)


def test_each_split_may_be_a_whole_dataset_with_the_same_names(tmp_path):
    for split in ("train", "test"):
        label_file(tmp_path / split / "Label/a.label", "a")
        (tmp_path / split / "Image").mkdir()
    assert [(sample.split, sample.image.parts[-5]) for sample in read(tmp_path).samples] == [
        ("train",) * 2,
        ("test",) * 2,
    ]
