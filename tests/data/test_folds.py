import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facetasks.catalog import TASKS
from facetasks.config import SearchSettings
from facetasks.data.store import Labels
from facetasks.errors import UserError
from facetasks.search.setup import SEALED, Setup, fold_named
from facetasks.search.space.space import load_space
from tests.data.support import write

GAZE, LANDMARKS = TASKS["gaze"], TASKS["landmarks"]


def labelled(groups, test=(), images=None):
    count = len(groups)
    return Labels(
        name=np.array([f"{group}/{row}.jpg" for row, group in enumerate(groups)]),
        group=np.array(groups),
        split=np.array(["test" if row in test else "train" for row in range(count)]),
        subset=np.full(count, ""),
        label=np.zeros((count, 2)),
        box=np.zeros((count, 4)),
        image_hash=np.array(images or range(count)),
    )


def sides(folds):
    return {fold.name: (fold.train.tolist(), fold.held_out.tolist()) for fold in folds}


def test_lopo_holds_out_each_person_in_natural_order():
    folds = sides(GAZE.folds(labelled(["p10", "p2", "p2", "p3"], test=[3]), SearchSettings()))
    assert list(folds.items()) == [("p2", ([0], [1, 2])), ("p10", ([1, 2], [0]))]


@given(
    st.lists(st.tuples(st.sampled_from("abcdefgh"), st.booleans(), st.integers(0, 60)), max_size=50),
    st.sampled_from([None, 2, 3, 4]),
    st.sampled_from([GAZE, LANDMARKS]),
)
def test_no_person_image_or_test_face_crosses_a_fold(rows, k, task):
    groups, is_test, images = zip(*rows, *((group, False, 100 + n) for n, group in enumerate("abcd")), strict=True)
    labels = labelled(groups, np.flatnonzero(is_test), images)
    folds = task.folds(labels, SearchSettings(k_folds=k))
    for fold in folds:
        train, held = labels[fold.train], labels[fold.held_out]
        assert len(held) and {*train.split, *held.split} == {"train"}
        assert not set(train.group) & set(held.group) and not set(train.image_hash) & set(held.image_hash)
    if k:
        assert len(folds) == k
        assert sorted(np.concatenate([fold.held_out for fold in folds])) == labels.rows_in("train").tolist()


def test_k_folds_are_balanced_and_do_not_depend_on_the_order_of_rows():
    groups = [*"aaaa", *"bbb", *"cc", *"dd", "e"]

    def members(order):
        labels = labelled(order)
        return [sorted(labels.group[fold.held_out]) for fold in GAZE.folds(labels, SearchSettings(k_folds=3))]

    assert members(groups) == members(groups[::-1])
    assert list(map(len, members(groups))) == [4, 4, 4]
    with pytest.raises(UserError, match="k_folds=6 needs as many people or photos, and there are 5"):
        GAZE.folds(labelled(groups), SearchSettings(k_folds=6))


@pytest.mark.parametrize("task", [GAZE, LANDMARKS])
def test_fixed_lists_name_people_or_images(tmp_path, task):
    write(tmp_path / "people.txt", ["\ufeff# the pilot", "A\r", "", "c "])
    write(tmp_path / "images.TXT", ["b\\2.JPG"])
    folds = task.folds(labelled([*"aabbcd"], test=[5]), SearchSettings(fold_lists=str(tmp_path)))
    assert sides(folds) == {"images": ([0, 1, 4], [2]), "people": ([2, 3], [0, 1, 4])}


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["a", "x", "c"], r"(?s)one.txt:2: x is no person.*one.txt:3: c is in the test split"),
        (["a", "b"], "nothing to train on"),
        ([], "names nobody"),
    ],
)
def test_a_bad_list_is_refused(tmp_path, lines, message):
    with pytest.raises(UserError, match=message):
        GAZE.folds(labelled([*"abc"], test=[2]), SearchSettings(fold_lists=str(write(tmp_path / "one.txt", lines))))


def test_a_worker_gets_the_lists_that_the_sweep_started_with(tmp_path):
    file = write(tmp_path / "one.txt", ["a"])
    search = load_space("demo", [f"search.fold_lists={file}"]).run.search
    file.unlink()
    assert fold_named("one", GAZE, labelled([*"ab"]), pickle.loads(pickle.dumps(search))).held_out.tolist() == [0]


def test_sealed_people_are_in_none_of_the_k_folds():
    space = load_space("demo", ["search.k_folds=2", "search.sealed=p3"])
    setup = Setup(space, [space.base])
    labels = setup.store.labels
    assert list(setup.folds) == ["fold1", "fold2"]
    for fold in setup.folds.values():
        assert set(labels.group[[*fold.train, *fold.held_out]]) == {"p1", "p2", "p4", "p5", "p6"}
    assert set(labels.group[fold_named(SEALED, GAZE, labels, space.run.search).held_out]) == {"p3"}


def test_one_kind_of_fold_at_a_time():
    with pytest.raises(UserError, match="not both"):
        load_space("demo", ["search.k_folds=2", "search.fold_lists=x"])
