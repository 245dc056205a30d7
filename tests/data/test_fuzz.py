"""Whatever is done to a label file, its reader gives sound labels or a UserError."""

import re
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facetasks.errors import UserError
from tests.data.support import read
from tests.gaze.formats import writers as gaze
from tests.landmarks.formats import writers as landmarks

TOKENS = [
    *(
        b"",
        b" ",
        b"\n",
        b"\r",
        b"\0",
        b"\xff",
        b",",
        b";",
        b'"',
        b"'",
        b"<",
        b"[",
        b"{",
        b"/",
        b"..",
        b"\\",
        b"[]",
        b"{}",
    ),
    *(
        b"0",
        b"-1",
        b"nan",
        b"NaN",
        b"inf",
        b"1e308",
        b"1e-320",
        b"9" * 400,
        b"null",
        b"true",
        b"x" * 300,
        "²é".encode(),
    ),
]
EDITS = st.lists(st.tuples(st.integers(0, 10**6), st.booleans(), st.sampled_from(TOKENS)), min_size=1, max_size=3)
FIVE = partial(landmarks.table, count=5)
CASES = [
    (gaze.gazehub, "p1.label", None),
    (gaze.raw_mpii, "p01.txt", None),
    (gaze.eyediap, "rgb_vga_calibration.txt", None),
    (gaze.eyediap, "screen_coordinates.txt", None),
    (gaze.csv_in_degrees, "*.csv", None),
    (gaze.parquet_in_radians, "*.parquet", None),
    (landmarks.ibug, "*.pts", None),
    (landmarks.wflw, "*train.txt", None),
    (partial(landmarks.coco, count=29), "*train.json", None),
    (partial(landmarks.dlib, count=29), "testing*.xml", None),
    (FIVE, "*.csv", "pixels"),
    (FIVE, "*.yaml", "pixels"),
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("write_dataset", "pattern", "units"), CASES, ids=[case[1] for case in CASES])
def test_a_damaged_label_file_never_crashes_its_reader(tmp_path, write_dataset, pattern, units):
    file = min(write_dataset(tmp_path).rglob(pattern))
    words = re.split(rb"([\w.-]+)", file.read_bytes())

    @given(EDITS)
    def check(edits):
        damaged = list(words)
        for place, near_start, token in edits:
            damaged[place % (min(len(words), 80) if near_start else len(words))] = token
        file.write_bytes(b"".join(damaged))
        try:
            samples = read(tmp_path, units=units).samples
        except UserError as error:
            assert str(tmp_path) in str(error)
        else:
            assert len({sample.name for sample in samples}) == len(samples)
            assert all(np.isfinite(s.label).all() and (s.box is None or np.isfinite(s.box).all()) for s in samples)

    check()
