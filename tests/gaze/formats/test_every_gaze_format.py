from functools import partial

import numpy as np
import pytest

from tests.data.support import as_from_windows, pixels, prepare, read
from tests.gaze.formats import writers

WRITERS = {
    **{f"gazehub {flavour}": partial(writers.gazehub, flavour=flavour) for flavour in writers.HEADERS},
    "gazehub clusters": writers.gazehub_clusters,
    "mpiifacegaze": writers.raw_mpii,
    "mpiifacegaze-mat": writers.normalised_mat,
    "pytorch-mpiigaze": writers.pytorch_mpiigaze,
    "eth-xgaze": writers.xgaze,
    "eyediap": writers.eyediap,
    "gaze-table csv": writers.csv_in_degrees,
    "gaze-table parquet": writers.parquet_in_radians,
}
PARTS = {
    "gazehub mpii": ["Label", "Image"],
    "gazehub clusters": ["ClusterLabel", "ClusterLabel/Cluster0.label"],
    "eth-xgaze": ["train"],
    "eyediap": ["Data", "Metadata"],
    "gaze-table csv": ["my photos", "labels.csv"],
    "pytorch-mpiigaze": ["MPIIFaceGaze.h5"],
}
PICTURES = np.array([face.picture for face in writers.FACES])


@pytest.mark.parametrize("name", WRITERS)
def test_the_same_faces_come_out_of_every_format_from_wherever_it_is_named(tmp_path, name):
    root = WRITERS[name](tmp_path / "downloads" / "données 1")
    store = prepare(root, 224)
    assert store.manifest.format == name.split()[0]
    np.testing.assert_allclose(store.labels.label, writers.GAZES, atol=1e-9)
    assert np.unique(store.labels.group, return_inverse=True)[1].tolist() == [0, 0, 0, 1, 1, 1]
    error = np.abs(pixels(store) - PICTURES).mean()
    assert error < (3.5 if name == "eyediap" else 0.6)  # the video is lossy
    assert all(error < np.abs(pixels(store) - np.roll(PICTURES, by, axis)).mean() for by in (-1, 1) for axis in (1, 2))

    for place in (root.parent, *(root / part for part in PARTS.get(name, []))):
        assert [sample.name for sample in read(place).samples] == store.labels.name.tolist()
        assert all(sample.image.is_file() for sample in read(place).samples)
    as_from_windows(tmp_path)
    assert prepare(root, 224).manifest.fingerprint == store.manifest.fingerprint
