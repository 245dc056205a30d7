import unicodedata

import numpy as np
import pytest

from tests.data.support import backdrop, pixels, prepare, read, refusal, save, write

PLAIN = "image,person,pitch,yaw\na/1.png,Ann,10.5,-20\na/2.png,Ann,-3,4.25\nb/1.png,Bo,0,30\n"


@pytest.fixture
def table(tmp_path):
    for seed, name in enumerate(("a/1.png", "a/2.png", "b/1.png")):
        save(tmp_path / name, backdrop(seed, 40, 40))
    return lambda text, name="labels.csv": write(tmp_path / name, [text])


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", ";").replace("10.5", "10,5").replace("4.25", "4,25"),
        "\ufeffPilot study, March\n,,,\n" + PLAIN.replace("\n", ",,\r\n,,,\r\n"),
        PLAIN.replace("image,person,pitch,yaw", "File Name, Subject, Pitch (deg), Yaw [°]"),
        PLAIN.replace("a/", "C:\\Users\\me\\study\\a\\").replace("b/1.png", ".\\B\\1.PNG"),
        PLAIN.replace("Ann,-3", "ANN,\N{MINUS SIGN}3"),
        PLAIN.replace("b/1", "image,person,pitch,yaw\nb/1"),
    ],
)
def test_a_table_is_the_same_however_it_was_saved(tmp_path, table, text):
    samples = read(table(text), units="degrees").samples
    assert [sample.image.relative_to(tmp_path).as_posix() for sample in samples] == ["a/1.png", "a/2.png", "b/1.png"]
    assert [sample.group for sample in samples] == ["Ann", "Ann", "Bo"]
    np.testing.assert_allclose(np.degrees([sample.label for sample in samples]), [[10.5, -20], [-3, 4.25], [0, 30]])


@pytest.mark.parametrize(
    ("text", "units", "message"),
    [
        (PLAIN, None, "state degrees or radians"),
        (PLAIN, "radians", "degrees given as radians"),
        ("image,person,pitch,yaw\na/1.png,Ann,0.2,-0.4", "degrees", "radians given as degrees"),
        (PLAIN.replace("pitch", "pitch_rad"), "degrees", "only one of"),
        (PLAIN.replace("person", "note"), "degrees", "whole people"),
        (PLAIN.replace("image", "picture"), "degrees", "no header row with the columns image"),
        (PLAIN.replace("yaw", "yaw,Yaw"), "degrees", "one column for pitch and one for yaw"),
        (PLAIN.replace("yaw", "yaw,left"), "degrees", "a box needs all"),
    ],
)
def test_a_mistake_in_the_whole_table_cannot_be_skipped(table, text, units, message):
    said = refusal(table(text), units=units, skip_bad=True)
    assert "labels.csv" in said and message in said


def test_each_bad_row_is_named(table):
    rows = ["a/1.png,Bo,nan,1", "a/1.png,Bo,1", "a/1.png,,1,1", "a/1.png,Bo,1,5,2", "a/1.png,Bo,95,0"]
    said = refusal(table(PLAIN + "\n".join(rows)), units="degrees")
    problems = ["pitch, 'nan', is not a finite", "yaw is empty", "person is empty", "more cells", "pitch 1.658"]
    assert all(f"labels.csv:{line}: {problem}" in said for line, problem in enumerate(problems, 5))


def test_boxes_splits_and_accents(tmp_path, table):
    image = backdrop(5, 90, 70)
    save(tmp_path / unicodedata.normalize("NFD", "é.png"), image)
    rows = ["é.png,Ann,5,5,9.5,19.5,41.5,51.5,Train", "a/1.png,Bo,5,5,0,0,9,9,val", "a/2.png,Ann,5,5,0,0,9,9,TEST"]
    store = prepare(table("\n".join(["image,person,pitch_deg,yaw_deg,left,top,right,bottom,split", *rows])), 32)
    assert (pixels(store)[0] == image[20:52, 10:42]).all()
    assert store.labels.split.tolist() == ["train", "test"]
    assert store.manifest.remarks() == [
        "Skipped validation faces, as there is a test split: 1",
        "The given split has these people on both sides: Ann.",
    ]


def test_several_tables_need_their_splits_in_their_names(tmp_path, table):
    table(PLAIN, "train.csv"), table(PLAIN.replace("Ann", "Cy"), "test.csv"), table("a,b\n1,2", "other.csv")
    assert sorted(sample.split for sample in read(tmp_path, units="degrees").samples) == ["test"] * 3 + ["train"] * 3
    table(PLAIN, "old.csv")
    assert "Name the file to read" in refusal(tmp_path, units="degrees")


def test_a_trackers_points_are_passed_over_and_what_may_be_a_screen_is_not_taken_for_a_box(tmp_path):
    header, row = "image,person,pitch_deg,yaw_deg", "a.png,anna,10,20,1,2,30,40"
    write(tmp_path / "a.csv", [f"{header},left_eye_x,left_eye_y,right_eye_x,right_eye_y", row])
    write(tmp_path / "eyes.csv", ["image,left_eye_x,left_eye_y,right_eye_x,right_eye_y", "a.png,1,2,3,4"])
    assert read(tmp_path).samples[0].box is None
    write(tmp_path / "a.csv", [f"{header},face_x,face_y,face_width,face_height,x,y,w,h", f"{row},5,6,7,8"])
    assert read(tmp_path).samples[0].box.tolist() == [1, 2, 31, 42]
    assert "put box_ before" in refusal(write(tmp_path / "a.csv", [f"{header},x,y,width,height", row]))
