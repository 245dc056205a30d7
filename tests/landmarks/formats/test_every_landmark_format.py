from functools import partial

import cv2
import numpy as np
import pytest

from facetasks.catalog import TASKS
from tests.data.support import as_from_windows, pixels, prepare, read
from tests.landmarks.formats import writers

CASES = {  # writer, points, units, and the parts that stand for the whole
    "300w": (writers.ibug, 68, None, []),
    "wflw": (writers.wflw, 98, None, ["WFLW_images", "WFLW_annotations"]),
    "cofw": (writers.cofw, 29, None, []),
    "coco": (writers.coco, 98, None, ["images", "annotations"]),
    "dlib": (writers.dlib, 68, None, ["faces"]),
    "landmark-table parquet": (partial(writers.table, parquet=True), 29, "pixels", ["a.parquet"]),
    **{
        f"landmark-table {units}": (partial(writers.table, units=units), 5, units, ["images"])
        for units in ("pixels", "pixels-from-1", "fractions")
    },
}


def expected_crop(face, size):
    """The box x1.5, sampled at its pixels' centres."""
    box, steps = face.box(), (np.arange(size * 1.5) + 0.5) / size - 0.25
    grid = np.meshgrid(*(box[axis] + steps * (box[axis + 2] - box[axis]) for axis in (0, 1)))
    return cv2.remap(face.photo, *np.float32(grid), cv2.INTER_LINEAR)


@pytest.mark.parametrize("name", CASES)
def test_the_same_faces_come_out_of_every_format_from_wherever_it_is_named(tmp_path, name):
    write_dataset, count, units, parts = CASES[name]
    root, faces = write_dataset(tmp_path / "downloads" / "my faces", count), writers.faces(count)
    store = prepare(root, 96, units=units)
    assert store.manifest.format == name.split()[0]
    assert store.manifest.scheme["count"] == count
    order = np.argsort(store.labels.label[:, 0, 0])
    assert store.labels.split[order].tolist() == list(writers.SPLITS)
    np.testing.assert_allclose(store.labels.label[order], [face.points for face in faces], atol=1e-9)
    np.testing.assert_allclose(store.labels.box[order], [face.box() for face in faces], atol=1e-9)
    assert np.abs(pixels(store)[order] - [expected_crop(face, 96) for face in faces]).mean() < 0.3

    for place in (root.parent, *(root / part for part in parts)):
        samples = read(place, units=units).samples
        assert [(s.name, s.image.is_file()) for s in samples] == [(name, True) for name in store.labels.name]
    as_from_windows(tmp_path)
    again = prepare(root, 96, units=units)
    assert again.manifest.fingerprint == store.manifest.fingerprint


@pytest.mark.parametrize(
    ("name", "faces", "scheme"), [("coco/wflw", 4, "wflw-98"), ("coco/cofw", 2, "cofw-29"), ("dlib", 18, "ibug-68")]
)
def test_the_real_samples_load_with_their_points_in_their_boxes(real_data, name, faces, scheme):
    store = prepare(real_data / name)
    assert (len(store.labels), store.manifest.convention, store.manifest.remarks()) == (faces, scheme, [])
    in_box = TASKS["landmarks"].targets(store.labels)
    assert np.abs(in_box - 0.5).max() < 0.8
    assert np.ptp(in_box, axis=1).min() > 0.4


def test_the_real_300w_has_its_near_duplicates_joined_and_reported(real_data):
    store = prepare(real_data / "300w", 64)
    labels = store.labels
    assert (len(labels.rows_in("train")), len(labels.subsets()["common"])) == (2012, 266)
    assert len(set(labels.group[labels.rows_in("train")])) == pytest.approx(1698, abs=5)
    (note,) = store.manifest.notes
    assert "lfpw/testset/image_0066.jpg and lfpw/trainset/image_0215.jpg" in note
