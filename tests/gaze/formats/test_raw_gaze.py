import h5py
import numpy as np
import pytest

from tests.data.support import pixels, prepare, read, refusal, rewrite, write
from tests.gaze.formats import writers


@pytest.mark.parametrize("write_dataset", [writers.raw_mpii, writers.eyediap])
def test_raw_data_gives_the_scaled_convention_on_request(tmp_path, write_dataset):
    dataset = read(write_dataset(tmp_path), convention="rotation-and-scaling")
    assert dataset.convention == "rotation-and-scaling"
    np.testing.assert_allclose([s.label for s in dataset.samples], [face.scaled_angles for face in writers.FACES])


def test_sample_lists_choose_repeat_and_mirror(tmp_path):
    root, lists = writers.raw_mpii(tmp_path / "raw"), tmp_path / "lists"
    write(lists / "p01.txt", ["day01/0002.png left", "day01/0002.png right", "day01/0002.png left"])
    write(lists / "p02.txt", ["day01\\0000.png right"])
    store = prepare(root, sample_lists=str(lists))
    np.testing.assert_allclose(store.labels.label, writers.GAZES[[2, 2, 2, 3]] * [[1, 1], [1, -1], [1, 1], [1, -1]])
    assert np.abs(pixels(store)[0, :, ::-1] - pixels(store)[1]).max() <= 1
    assert len(set(store.labels.name)) == 4
    assert store.manifest.skipped == {"images that are in no sample list": 4}
    write(lists / "p02.txt", ["day09/0000.png right", "day01/0000.png"])
    said = refusal(root, sample_lists=str(lists))
    assert "p02.txt:1: day09/0000.png is not in" in said and "p02.txt:2: has 1 fields" in said


def test_bad_mpiifacegaze_rows_and_calibration_are_named(tmp_path):
    root = writers.raw_mpii(tmp_path)
    rewrite(root / "p01/p01.txt", "476", "nan")
    rewrite(root / "p02/p02.txt", r" \S+ left\n$", "\n")
    said = refusal(root)
    assert "p01.txt:1: the line holds 'nan'" in said and "p02.txt:3: has 26 fields" in said
    (root / "p01/Calibration/Camera.mat").write_bytes(b"not a mat file")
    assert "Camera.mat: it is no whole .mat file" in refusal(root)


def test_one_persons_folder_is_that_person_alone(tmp_path):
    assert {sample.group for sample in read(writers.raw_mpii(tmp_path) / "p02").samples} == {"p02"}


def test_eyediap_counts_the_frames_it_skips_and_names_bad_ones(tmp_path):
    root = writers.eyediap(tmp_path)
    first, second = root / "Data/1_A_DS_S", root / "Data/2_A_DS_S"
    rewrite(first / "head_pose.txt", r"\n0;.*", "\n0")
    rewrite(first / "eye_tracking.txt", r"\n15;.*", "\n")
    rewrite(second / "screen_coordinates.txt", r"\n15;.*", "\n15;0;0;0;0;0")
    write(second / "eye_tracking.txt", [(second / "eye_tracking.txt").read_text().replace(";", ",")])
    store = prepare(root, 224)
    np.testing.assert_allclose(store.labels.label, writers.GAZES[[2, 3, 5]])
    assert np.abs(pixels(store)[0] - writers.FACES[2].picture).mean() < 3.5
    assert store.manifest.skipped == {
        "frames where tracking was lost": 3,
        "frames between every 15th": 56,
        "sessions with a floating target": 1,
    }
    rewrite(second / "head_pose.txt", r"\n30;[^;]*", "\n30;nan")
    (first / "rgb_vga.mov").write_bytes(b"")
    said = refusal(root)
    assert "head_pose.txt:32: the line holds 'nan'" in said and "rgb_vga.mov: it is damaged" in said


def test_hdf5_problems_name_their_file_and_row(tmp_path):
    root = writers.normalised_mat(tmp_path)
    assert "no distances" in refusal(root, convention="rotation-and-scaling")
    with h5py.File(root / "p01.mat", "r+") as file:
        file["Data/label"][1, 0] = np.nan
        file["Data/data"][2] /= 255
    said = refusal(root)
    assert "p01.mat, row 1: pitch nan" in said and "p01.mat, row 2: cannot read the image: its pixels span" in said
    (root / "p02.mat").write_bytes((root / "p02.mat").read_bytes()[:5000])
    assert "p02.mat is not a whole HDF5" in refusal(root)


def test_files_without_faces_or_labels_are_refused_or_counted(tmp_path):
    assert "eye crops" in refusal(writers.pytorch_mpiigaze(tmp_path / "a") / "MPIIGaze.h5")
    assert read(writers.xgaze(tmp_path / "b")).skipped == {"faces in files that have no gaze labels": 4}
    assert "no labelled faces" in refusal(tmp_path / "b/test")


def test_an_hdf5_file_that_claims_huge_arrays_is_refused_unread(tmp_path):
    for faces, side, message in ((1, 10**5, "more pixels than the limit"), (10**10, 8, "limit for a dataset")):
        with h5py.File(tmp_path / "a.h5", "w") as file:
            file.create_dataset("face_patch", (faces, side, side, 3), np.uint8, chunks=True)
            file.create_dataset("face_gaze", (faces, 2), float, chunks=True)
        assert message in refusal(tmp_path)
