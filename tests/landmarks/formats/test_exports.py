"""Landmark datasets as labelling tools and detectors export them."""

import json
import shutil

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from facetasks.catalog import TASKS
from facetasks.config import SearchSettings
from facetasks.inference.photos import find_photos
from facetasks.landmarks.formats.copies import have_one_shape
from facetasks.landmarks.schemes import IBUG_68
from tests.data.support import joined, prepare, read, refusal, rewrite, save, write
from tests.landmarks.formats import writers

FACES = writers.faces(5)
NUMBERED = [f"{axis}{number}" for number in range(5) for axis in "xy"]
BOXES = {
    "xmin,ymin,xmax,ymax,width,height": lambda face: [*face.box(1.2), writers.WIDTH, writers.HEIGHT],
    "bbox_x1,bbox_y1,bbox_x2,bbox_y2": lambda face: face.box(1.2),
    "Width,Height,X,Y,W,H": lambda face: [150, 130, *face.box(1.2)[:2], *(face.box(1.2)[2:] - face.box(1.2)[:2])],
    "x_center,y_center,width,height": lambda face: [*face.points[:2].mean(0), *np.ptp(face.points, axis=0) * 1.2],
}


def table(root, points=NUMBERED, more="", cells=lambda face: [], image="image", folder=lambda face: "", name="a.csv"):
    for face in FACES:
        save(root / folder(face) / face.name, face.photo)
    rows = [[folder(face) + face.name, *cells(face), *face.points.ravel()] for face in FACES]
    write(root / name, [",".join(map(str, row)) for row in ([image, *filter(None, [more]), *points], *rows)])
    write(root / "scheme.yaml", writers.FIVE_POINTS)
    return root


def splits(root, **options):
    dataset = read(root, **options)
    assert dataset.problems == []
    return tuple(sample.split for sample in dataset.samples)


def coco(file, faces, categories=None, more=()):
    content = json.loads(writers.coco_file(file, faces).read_text().replace("all/", ""))
    content["annotations"] = [entry | {"category_id": 1} for entry in content["annotations"]] + list(more)
    write(file.parent / "scheme.yaml", writers.FIVE_POINTS)
    return write(file, [json.dumps(content | {"categories": categories})])


@pytest.mark.parametrize(
    ("column", "train", "test"),
    [
        ("subset", "train", "test"),
        ("Set", "Training", "Test set"),
        ("what for", "train", "valid"),
        ("is_train", "1", "0"),
        ("test", "FALSE", "TRUE"),
    ],
)
def test_the_split_is_found_under_any_name(tmp_path, column, train, test):
    table(tmp_path, more=column, cells=lambda face: [train if face.split == "train" else test])
    assert splits(tmp_path, units="pixels") == writers.SPLITS
    assert {sample.subset for sample in read(tmp_path, units="pixels").samples} == {""}


@pytest.mark.parametrize(
    ("columns", "train", "test", "name", "message"),
    [
        ("usage", "Training", "PublicTest", "a.csv", "usage is 'PublicTest'"),
        ("partition", "0", "2", "a.csv", "partition is '2'"),
        ("set,phase", "train,train", "train,test", "a.csv", "set is 'train', but phase is 'test'"),
        ("set", "dev", "test", "a.csv", "set is 'dev'"),
        ("is_valid", "False", "True", "a.csv", "is_valid is 'False'"),
        ("set", "train", "train", "test.csv", "but the file's name says test"),
    ],
)
def test_a_split_that_is_unclear_is_quoted(tmp_path, columns, train, test, name, message):
    table(tmp_path, more=columns, cells=lambda face: [train if face.split == "train" else test], name=name)
    assert message in refusal(tmp_path, units="pixels")


def test_the_images_folders_give_the_split_unless_a_column_does(tmp_path):
    assert splits(table(tmp_path, folder=lambda face: f"{face.split}/"), units="pixels") == writers.SPLITS
    rewrite(tmp_path / "a.csv", "test/", "extra/")
    assert "extra/photo 2é.png in neither" in refusal(tmp_path, units="pixels")
    table(tmp_path, more="split", cells=lambda face: ["train"], folder=lambda face: f"{face.split}/")
    assert splits(tmp_path, units="pixels") == ("train",) * 4


def test_a_dataset_in_a_folder_named_test_and_a_column_of_other_things_are_no_split(tmp_path):
    table(tmp_path / "test", more="set,status,test", cells=lambda face: [face.index % 2, "valid", ""])
    assert splits(tmp_path / "test", units="pixels") == ("train",) * 4


def test_a_file_of_all_faces_in_a_splits_folder_is_not_read_beside_the_named_ones(tmp_path):
    for name, faces in {"all": FACES, "faces_train": FACES[:2], "faces_test": FACES[2:]}.items():
        coco(tmp_path / f"training/{name}.json", faces)
    (tmp_path / "testing").mkdir()
    assert sorted(splits(tmp_path / "training")) == sorted(writers.SPLITS)
    table(tmp_path / "tables/test")
    for name in ("a.csv", "old.csv"):
        table(tmp_path / "tables/train", name=name)
    assert "holds a.csv, old.csv" in refusal(tmp_path / "tables", units="pixels")


@pytest.mark.parametrize("file", ["_annotations.coco.json", "annotations/coco.json"])
def test_each_split_may_have_its_own_folder_and_label_file(tmp_path, file):
    for folder, faces in {"train": FACES[:2], "valid": FACES[2:3], "test": FACES[3:]}.items():
        coco(tmp_path / folder / file, faces)
        for face in faces:
            save(tmp_path / folder / face.name, face.photo)
    assert prepare(tmp_path).labels.split.tolist() == ["train", "train", "test"]
    assert read(tmp_path).skipped == {"validation faces, as there is a test split": 1}
    assert splits(tmp_path / "test") == ("test",)


def test_numbered_test_files_are_subsets(tmp_path):
    for name, face in zip(("train", "test_1", "test_2", "test_cat3"), FACES, strict=True):
        coco(tmp_path / f"{name}.json", [face])
    assert sorted(sample.subset for sample in read(tmp_path).samples) == ["", "cat_3", "test_1", "test_2"]


def test_images_in_a_folder_of_their_own_are_found_unless_two_may_be_meant(tmp_path):
    coco(tmp_path / "annotations/person_keypoints_default.json", FACES)
    for face in FACES:
        save(tmp_path / "images/default" / face.name, face.photo)
    shutil.copytree(tmp_path / "images/default", tmp_path / "images/masks")
    assert {sample.image.parent.name for sample in read(tmp_path).samples} == {"default"}
    (tmp_path / "images/default").rename(tmp_path / "images/photos")
    assert "may be in" in refusal(tmp_path)
    shutil.rmtree(tmp_path / "images/masks")
    assert len(prepare(tmp_path).labels) == 4


@pytest.mark.parametrize(
    ("names", "same_points", "faces"),
    [(("Face", "hand"), True, 2), (("adult", "child"), True, 3), (("a", "b"), False, 0)],
)
def test_only_the_faces_of_several_categories_are_read(tmp_path, names, same_points, faces):
    categories = [{"id": n, "name": name, "keypoints": [same_points or name] * 5} for n, name in enumerate(names, 1)]
    other = {"id": 99, "image_id": 0, "category_id": 2, "keypoints": [v for p in FACES[3].points for v in (*p, 2)]}
    file = coco(tmp_path / "a.json", FACES[:2], [{"id": 0, "name": "faces"}, *categories], [other])
    if faces:
        assert len(read(file).samples) == faces
        assert read(file).skipped == ({"annotations of the category hand": 1} if faces == 2 else {})
    else:
        assert "has the categories a, b" in refusal(file)


@pytest.mark.parametrize(
    "header",
    [
        [f"part_{number}_{axis}" for number in range(5) for axis in "xy"],
        [f"Landmark {axis}{number}" for number in range(1, 6) for axis in "XY"],
        [f"{part}_{axis}" for part in ("lefteye", "righteye", "nose", "leftmouth", "rightmouth") for axis in "xy"],
    ],
)
def test_points_may_be_spelled_in_other_ways_beside_a_detectors_box(tmp_path, header):
    table(tmp_path, header, "x1,y1,x2,y2,nose_visibility", lambda face: [*face.box(1.2), 1], image="image_id")
    samples = read(tmp_path, units="pixels").samples
    assert np.array([sample.label for sample in samples]) == pytest.approx(np.array([face.points for face in FACES]))
    assert samples[0].box == pytest.approx(FACES[0].box(1.2))


def test_named_points_have_one_order_in_all_tables(tmp_path):
    write(tmp_path / "scheme.yaml", ["points: 2", "mirror: [[0, 1]]", "normaliser: [0, 1]"])
    write(tmp_path / "test.csv", ["image,left_eye_x,left_eye_y,right_eye_x,right_eye_y", "a.png,1,2,30,40"])
    write(tmp_path / "train.csv", ["image,right_eye_x,right_eye_y,left_eye_x,left_eye_y", "b.png,30,40,1,2"])
    assert [sample.label.tolist() for sample in read(tmp_path, units="pixels").samples] == [[[1, 2], [30, 40]]] * 2


def test_points_in_3d_are_passed_over_and_two_sets_in_2d_are_quoted(tmp_path):
    table(tmp_path, more=",".join(f"{axis}{n}" for axis in "XYZ" for n in range(5)), cells=lambda face: [7] * 15)
    assert read(tmp_path, units="pixels").samples[0].label == pytest.approx(FACES[0].points)
    table(tmp_path, more=",".join(f"{axis}{n}" for axis in "XY" for n in range(5)), cells=lambda face: [7] * 10)
    assert "has X0 and x0" in refusal(tmp_path, units="pixels")


@pytest.mark.parametrize("header", BOXES)
def test_a_box_is_spelled_alike_in_a_dataset_and_for_predict(tmp_path, header):
    table(tmp_path, more=header, cells=BOXES[header])
    expected = pytest.approx(np.array([face.box(1.2) for face in FACES]))
    assert np.array([sample.box for sample in read(tmp_path, units="pixels").samples]) == expected
    assert np.array([photo.boxes[0] for photo in find_photos([tmp_path], tmp_path / "a.csv")]) == expected


def test_half_a_box_and_one_beside_its_face_are_refused(tmp_path):
    assert "has the column xmin" in refusal(table(tmp_path, more="xmin", cells=lambda face: [1]), units="pixels")
    table(tmp_path, more="left,top,right,bottom", cells=lambda face: face.box() + np.array([70, 0, 70, 0]))
    assert "the points lie outside" in refusal(tmp_path, units="pixels")


@pytest.mark.parametrize("shift", [70, 200])
def test_a_wflw_rectangle_beside_its_face_gives_way_to_the_tight_box(tmp_path, shift):
    face, rectangle = writers.faces(98)[1], writers.faces(98)[1].box(1.1 / 1.2)
    rewrite(
        next(writers.wflw(tmp_path).rglob("*train.txt")),
        joined(rectangle),
        joined(rectangle + np.array([shift, 0] * 2)),
    )
    store = prepare(tmp_path)
    assert store.labels.box[1] == pytest.approx(face.box()) and "train.txt:2: the rectangle" in store.manifest.notes[0]


def test_dlib_parts_and_pts_files_may_have_a_scheme_of_their_own(tmp_path):
    writers.dlib(eyes := tmp_path / "eyes", 5)
    for file in eyes.glob("*landmarks.xml"):
        file.write_text(file.read_text().replace("name='", "name='4"))
    for root in (eyes, writers.ibug(tmp_path / "pts", 5)):
        assert "needs a scheme" in refusal(root)
        write(root / "scheme.yaml", writers.FIVE_POINTS)
        store = prepare(root)
        assert sorted(store.labels.label.ravel()) == pytest.approx(sorted(np.ravel([face.points for face in FACES])))
        assert store.manifest.official == {}


def copy_of(photo, points, rng):
    height, width = photo.shape[:2]
    matrix = cv2.getRotationMatrix2D(
        (width / 2, height / 2), rng.choice([-1, 1]) * rng.uniform(15, 30), rng.uniform(0.8, 1)
    )
    photo, points = cv2.warpAffine(photo, matrix, (width, height)), points @ matrix[:, :2].T + matrix[:, 2]
    if rng.random() < 0.5:
        photo, points = photo[:, ::-1], (points * [-1, 1] + [width - 1, 0])[IBUG_68.mirror]
    return cv2.convertScaleAbs(photo, alpha=rng.uniform(0.8, 1.2)), points.round()


def test_no_fold_divides_the_turned_copies_of_a_real_photo_whatever_their_names(real_data, tmp_path):
    rng, rows = np.random.default_rng(0), []
    for sample in read(real_data / "300w/helen/testset").samples[:120:4]:
        photo = cv2.imread(str(sample.image), cv2.IMREAD_COLOR_RGB)
        for image, points in [(photo, sample.label), *(copy_of(photo, sample.label, rng) for _ in range(2))]:
            rows.append(f"{save(tmp_path / f'{len(rows)}.jpg', image).name},{joined(points, ',')}")
    write(tmp_path / "a.csv", ["image," + ",".join(f"x{n},y{n}" for n in range(68)), *rows])
    labels = prepare(tmp_path, 128, units="pixels").labels
    assert len(set(labels.group)) == len(rows) // 3 >= 25
    for fold in TASKS["landmarks"].folds(labels, SearchSettings(k_folds=3)):
        assert not set(fold.train // 3) & set(fold.held_out // 3)


def test_roboflows_copies_are_one_photo_by_their_names(tmp_path):
    file = coco(tmp_path / "a.json", FACES)
    for face in FACES:
        rewrite(file, rf"photo {face.index}\\u00e9", f"{face.index // 2}_png.rf.{face.index:032x}")
    assert [sample.group for sample in read(file).samples] == ["0_png.png"] * 2 + ["1_png.png"] * 2


@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_a_shape_is_the_same_after_any_turn_zoom_or_mirror_and_with_points_missing(seed):
    rng = np.random.default_rng(seed)
    points = rng.uniform(0, 200, (68, 2))
    moved = np.array([copy_of(np.zeros((200, 200, 3), np.uint8), points, rng)[1] for _ in range(4)])
    moved[:, rng.integers(68)] = np.nan
    assert have_one_shape(moved, np.array([points] * 4), IBUG_68.mirror).all()
    assert not have_one_shape(moved, points + rng.normal(0, 4, moved.shape), IBUG_68.mirror).any()
