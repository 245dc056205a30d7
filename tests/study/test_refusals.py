"""What a study refuses, it refuses before it starts Ray or writes a folder."""

import numpy as np
import pytest

import facetasks
from facetasks.catalog import TASKS, open_data, parse_read_options
from facetasks.errors import UserError
from facetasks.gaze.geometry import ROTATION_ONLY, SCALED
from facetasks.runtime.launch import set_up
from facetasks.search.space.space import load_space
from tests.data.support import write
from tests.gaze.formats import writers

SMALL = {"model.size": "debug", "model.image_size": 32}


@pytest.fixture
def study(gaze_store, tmp_path):
    yield facetasks.Study("mine", SMALL, data=gaze_store.path, storage=tmp_path / "runs")
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda s, first, _: s.sweep("demo", data="absent", name="b"), "The step b: .*absent does not exist"),
        (lambda s, first, wrong: s.sweep("demo", data=wrong, name="b"), "landmarks data, and the task is gaze"),
        (lambda s, first, wrong: s.train(first, data=wrong), "landmarks data, and the task is gaze"),
        (lambda s, first, _: s.evaluate(s.train(first), data="absent"), "absent does not exist"),
        (lambda s, first, _: s.evaluate(s.train(first), data=s.settings["data"]), "trains on 144 of the faces"),
        (lambda s, first, _: s.train(first, {"train.epoch": 1}), "Did you mean train.epochs"),
        (lambda s, first, _: s.train("demo", {"train.lr": first.winner("lr")}, name="b"), "train.lr"),
        (lambda s, first, _: s.sweep("demo", {"model.start_from": first}, name="b"), "study.train"),
        (lambda s, first, _: s.sweep("demo", {"search.folds": "nobody"}, name="b"), "no fold nobody"),
        (lambda s, first, _: s.sweep(first, {"search.folds": "nobody"}, name="b"), "no fold nobody"),
        (
            lambda s, first, _: s.sweep(
                "demo", rows=[{"name": "A", "model.start_from": s.train(first), "lr": 1}], name="b"
            ),
            "no setting lr",
        ),
        (lambda s, first, _: s.sweep("demo", ["train.lr=1"]), "as a mapping"),
        (lambda s, first, _: s.figures("Figure 1", first, "yaw and pich"), "no figure has"),
        (lambda s, first, _: s.table("Table 1", first, published={"Theirs": 4.0}), "a number for each dataset"),
        (lambda s, first, _: s.sweep("demo"), "already has a step named demo"),
        (lambda s, first, _: s.sweep("demo", storage="elsewhere", name="b"), "the same for a whole study"),
        (lambda s, first, _: s.evaluate(first, data="x"), "takes a `train`"),
        (lambda s, first, _: s.train(first.path), "has no result"),
        (lambda s, first, _: facetasks.Study("other").train(first), "no step of the study other"),
    ],
)
def test_a_mistake_in_a_later_step_is_refused_before_the_first_trains(study, landmark_store, declare, message):
    with pytest.raises(UserError, match=message):
        declare(study, study.sweep("demo"), landmark_store.path)
        study.run()


def datasets(places, labels=None, task="gaze", **read):
    settings = {f"read.{name}": value for name, value in read.items()}
    return facetasks.Study("mine", settings, data=",".join(map(str, places))).datasets(task, labels)


def labels_of(dataset):
    store = open_data(dataset.data, TASKS["gaze"], 0, parse_read_options(TASKS["gaze"], dataset.read))
    return store.manifest.convention, store.labels.label


def test_each_dataset_gets_its_published_convention_and_only_the_options_that_it_takes(tmp_path):
    places = [writers.raw_mpii(tmp_path / "a/data"), writers.eyediap(tmp_path / "b/data")]
    for person in ("p01", "p02"):
        write(tmp_path / f"lists/{person}.txt", [f"day01/000{number}.png left" for number in range(3)])
    mpii, eyediap = datasets(places, "published", sample_lists=str(tmp_path / "lists"))
    assert (mpii.name, eyediap.name, eyediap.read) == ("data-1", "data-2", {})
    convention, labels = labels_of(mpii)
    assert convention == SCALED and labels == pytest.approx(np.array([face.scaled_angles for face in writers.FACES]))
    with pytest.raises(UserError, match=r"None of the datasets takes read\.sample_lists"):
        datasets(places[1:], sample_lists=str(tmp_path / "lists"))


def test_a_sweep_says_what_it_lacks_for_the_published_protocol_unless_it_has_other_folds(tmp_path):
    def setup(*settings):
        return set_up(load_space("paper-gaze-windows", [f"data={data}", f"storage={tmp_path}/runs", *settings]))

    data = writers.raw_mpii(tmp_path / "raw")
    (warning,) = setup().protocol_warnings()
    assert all(said in warning for said in ("MPIIFaceGaze", "6 of the 45000", ROTATION_ONLY, "read.sample_lists"))
    assert setup().published_as is None and setup("search.k_folds=2").protocol_warnings() == []


def test_datasets_are_converted_to_a_convention_that_all_can_have(tmp_path):
    raw, fixed = writers.raw_mpii(tmp_path / "raw"), writers.normalised_mat(tmp_path / "fixed")
    scaled = facetasks.prepare(raw, tmp_path / "scaled", 32, convention=SCALED).path
    assert [labels_of(found)[0] for found in datasets([raw, scaled], "alike")] == [SCALED] * 2
    assert [labels_of(found)[0] for found in datasets([raw, fixed], "alike")] == [ROTATION_ONLY] * 2
    with pytest.raises(UserError, match=r"(?s)one label convention.*no distances.*Only a raw dataset"):
        datasets([scaled, fixed], "alike")


def test_the_datasets_are_there_distinct_and_of_one_task(gaze_data, landmark_data):
    for places, message in (
        ([], "There is no data"),
        ([gaze_data, f"{gaze_data}/"], "twice"),
        ([gaze_data, landmark_data], "landmarks data, and the task is gaze"),
    ):
        with pytest.raises(UserError, match=message):
            datasets(places, task=None)
