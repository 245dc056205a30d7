import pytest
import torch

from facetasks import UserError
from facetasks.catalog import prepare
from facetasks.runtime.fit import start_training, take_resources
from facetasks.runtime.job import Job, Resources
from facetasks.runtime.launch import check_networks
from facetasks.search.setup import Setup
from facetasks.search.space.space import load_space
from facetasks.storage.location import Location
from facetasks.training.saved_model import load_model, save_model
from tests import drawn
from tests.commands import TINY
from tests.fits import finish, start


@pytest.fixture(scope="module")
def pretrained(gaze_store, tmp_path_factory):
    """Trained on p2 and p3."""
    folder = tmp_path_factory.mktemp("pretrained")
    training = start(gaze_store)
    finish(training)
    save_model(Location(str(folder)), training, {})
    return folder


def set_up(data, model, *overrides):
    space = load_space("demo", [f"data={data}", f"model.start_from={model}", *TINY, *overrides])
    setup = Setup(space, [space.base])
    setup.require_unseen([space.base], [fold for fold, _ in setup.columns])
    check_networks(setup, [space.base])
    return setup


def first_fit(setup):
    job = Job.of(setup, Resources(1, 0), local=True)
    return start_training(job, setup.fit(setup.space.base, *setup.columns[0]), take_resources(job))


def test_a_fit_starts_from_the_model_and_inherits_what_it_has_seen(pretrained, gaze_store, tmp_path, caplog):
    others = prepare(str(drawn.write_gazehub(tmp_path / "others", 3, 8, seed=1)), str(tmp_path / "store"), 32)
    training = first_fit(set_up(others.path, pretrained))
    assert "people with these names" in caplog.text
    torch.testing.assert_close(training.network.state_dict(), load_model(str(pretrained)).network.state_dict())
    save_model(Location(str(tmp_path / "second")), training, {})
    with pytest.raises(UserError, match="has trained on p2, p3"):
        set_up(gaze_store.path, tmp_path / "second")
    keys = {
        setup.fit(setup.space.base, "p1", 0).starting_weights
        for setup in (set_up(gaze_store.path, model, "search.folds=p1") for model in (pretrained, tmp_path / "second"))
    }
    assert len(keys) == 2


def test_a_model_that_has_seen_a_held_out_person_is_refused_in_any_store(pretrained, gaze_data):
    with pytest.raises(UserError, match="has trained on p3,"):
        set_up(gaze_data, pretrained, "search.folds=p1,p3")


def test_another_network_is_refused(pretrained, gaze_store):
    with pytest.raises(UserError, match="is another network"):
        set_up(gaze_store.path, pretrained, "search.folds=p1", "model.window_size=1")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("task=os:system", "no class"),
        ("task=pathlib:Path", "not a Task"),
        ("task=absent_module:Task", "Cannot import"),
        ("model.network=pathlib:Path", "subclass"),
    ],
)
def test_a_wrong_import_path_is_named(override, message):
    with pytest.raises(UserError, match=message):
        space = load_space("demo", [override])
        check_networks(Setup(space, [space.base]), [space.base])
