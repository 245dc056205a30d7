import json
import shutil

import numpy as np
import pytest

from tests.data.support import pixels, prepare, read, refusal, rewrite, write
from tests.landmarks.formats import writers


def subsets(source):
    labels = prepare(source).labels
    return {name: len(rows) for name, rows in labels[labels.rows_in("test")].subsets().items()}


def test_300w_has_common_challenge_and_full_and_keeps_the_private_set_apart(tmp_path):
    shutil.copytree(writers.ibug(tmp_path) / "ibug", tmp_path / "300W/01_Indoor")
    assert subsets(tmp_path) == {"common": 1, "challenge": 1, "full": 2}
    assert list(read(tmp_path).skipped.values()) == [1]
    assert subsets(tmp_path / "300W") == {"indoor": 1}
    assert subsets(tmp_path / "ibug") == {"challenge": 1}


def test_the_oddities_of_real_300w_copies_change_nothing(tmp_path):
    root = writers.ibug(tmp_path / "300w")
    clean = prepare(root).manifest.fingerprint
    rewrite(root / "afw/photo 0é.pts", r"(?s).*\{\n(.*)\}", r"\1")
    (root / "afw/photo 0é.png").rename(root / "afw/photo0é.png")
    shutil.copy(root / "afw/photo 1é.png", root / "afw/photo 1é_mirror.jpg")
    shutil.move(root / "afw", tmp_path / "moved")
    shutil.copytree(tmp_path / "moved", root / "afw/afw")
    write(root / "labels.xml", ["<dataset/>"])
    store = prepare(root)
    assert (store.manifest.fingerprint, store.manifest.skipped) == (clean, {"mirrored copies with no .pts file": 1})


def test_every_300w_problem_is_listed(tmp_path):
    root = writers.ibug(tmp_path)
    rewrite(root / "afw/photo 0é.pts", "31.0 26.0", "31.0 nan")
    rewrite(root / "afw/photo 1é.pts", "32.0 26.0", "")
    (root / "ibug/photo 3é.png").rename(root / "ibug/other.png")
    write(root / "extra/a.pts", [])
    said = refusal(root)
    for problem in (
        "0é.pts:4: a point holds 'nan'",
        "1é.pts: has 67 points",
        "3é.pts: has no image",
        "other.png: has no .pts",
    ):
        assert problem in said
    assert "extra: cannot tell training from test" in said


def test_wflw_subsets_come_from_the_flags_or_else_from_the_file_names(tmp_path):
    root = writers.wflw(tmp_path)
    assert subsets(root) == {"pose": 1, "makeup": 1, "blur": 2}
    assert subsets(root / "WFLW_annotations/list_98pt_test") == {"pose": 1}
    rewrite(next(root.rglob("*train.txt")), r"\n(\S+ ){9}", "\n")
    assert "train.txt:2: has 199 fields" in refusal(root)


def test_grey_cofw_images_get_three_channels(tmp_path):
    colour, grey = (pixels(prepare(writers.cofw(tmp_path / str(grey), grey=grey))) for grey in (False, True))
    assert np.abs(grey - colour[..., :1]).max() <= 1


def test_coco_prefers_the_centre_and_names_each_bad_annotation(tmp_path):
    file = writers.coco(tmp_path, 29) / "annotations/face_landmarks_train.json"
    content = json.loads(file.read_text())
    good = content["annotations"][0]
    changes = [
        {"center": [70, 60], "scale": 0.4},
        {"iscrowd": 1},
        {"keypoints": good["keypoints"][:-1]},
        {"keypoints": [float("nan"), *good["keypoints"][1:]]},
        {"image_id": 99},
        {"image_id": 1, "bbox": [5, 5, -3, 9]},
    ]
    write(file, [json.dumps(content | {"annotations": [good | change for change in changes]})])
    dataset = read(file)
    assert [sample.box.tolist() for sample in dataset.samples] == [[20, 10, 120, 110]]
    assert list(dataset.skipped.values()) == [1]
    wanted = ["should be 87 numbers", "holds 'nan'", "no image has the id 99", "no box"]
    for number, (problem, part) in enumerate(zip(dataset.problems, wanted, strict=True), 3):
        assert f"train.json, annotation {number} (id 7)" in problem and part in problem


def test_labels_made_on_an_image_of_another_size_are_refused(tmp_path):
    rewrite(writers.coco(tmp_path, 29) / "annotations/face_landmarks_test.json", '"width": 150', '"width": 300')
    assert "the labels are for a 300x130 image" in refusal(tmp_path)


def test_mmposes_300w_is_scored_on_valid_with_its_subsets(tmp_path):
    folder, faces = writers.coco(tmp_path, 68) / "annotations", writers.faces(68)
    shutil.rmtree(folder)
    parts = {
        "train": faces[:1],
        "test": faces[1:2],
        "valid": faces[2:],
        "valid_common": faces[2:3],
        "valid_challenge": faces[3:],
    }
    for name, own in parts.items():
        writers.coco_file(folder / f"face_landmarks_300w_{name}.json", own)
    dataset = read(tmp_path)
    assert [(s.split, s.subset) for s in dataset.samples] == [("train", ""), ("test", "common"), ("test", "challenge")]
    assert "private set" in dataset.notes[0]


def test_dlib_counts_ignored_boxes_and_names_the_line_of_a_bad_one(tmp_path):
    root = writers.dlib(tmp_path, 68)
    rewrite(root / "testing_with_face_landmarks.xml", "<box ", "<box ignore='1' ")
    rewrite(root / "training_with_face_landmarks.xml", "<part name='12'", "<part name='120'")
    dataset = read(root, scheme="ibug-68")
    assert (len(dataset.samples), list(dataset.skipped.values())) == (2, [1])
    assert "training_with_face_landmarks.xml:4: the box has a part 120" in dataset.problems[0]


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (
            "<!DOCTYPE d [<!ENTITY e0 'ha'>"
            + "".join(f"<!ENTITY e{n + 1} '{f'&e{n};' * 10}'>" for n in range(9))
            + "]>",
            "entities",
        ),
        ("<a>" * 1000, "nested past the limit"),
        ("<", "is not XML"),
    ],
    ids=["bomb", "deep", "broken"],
)
def test_xml_that_would_expand_or_is_broken_is_refused(tmp_path, start, message):
    assert message in refusal(write(tmp_path / "faces.xml", [start, "<dataset>&e9;</dataset>"]))


@pytest.mark.parametrize(
    ("written", "stated", "message"),
    [
        ("pixels", None, "state the points' units"),
        ("fractions", "pixels", "in pixels?"),
        ("pixels", "fractions", "not fractions"),
    ],
)
def test_a_tables_units_must_be_stated_and_fit(tmp_path, written, stated, message):
    assert message in refusal(writers.table(tmp_path, 5, written), units=stated)


@pytest.mark.parametrize(
    ("write_dataset", "name"),
    [(writers.wflw, "*attr_test.txt"), (writers.coco, "*test.json"), (writers.dlib, "test*.xml")],
)
def test_an_empty_test_file_does_not_pass_for_no_test_split(tmp_path, write_dataset, name):
    (file := next(write_dataset(tmp_path, 98).rglob(name))).write_text("")
    assert f"{file}: has no samples" in refusal(tmp_path)
