"""A MODEL runs no code that its user has not named or allowed."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import facetasks
from facetasks.cli.app import app
from facetasks.input_scale import IMAGENET
from facetasks.runtime.registry import _load_pyfunc
from facetasks.search.space.space import Space, load_space
from facetasks.storage.location import Location
from facetasks.training.saved_model import save_model
from tests.commands import ROOT
from tests.fits import start

CODE = """
from facetasks.gaze.models import GazeNetwork
from facetasks.gaze.task import GazeTask as Task


class Net(GazeNetwork):
    def __init__(self, recipe, data):
        super().__init__(recipe.model, None)
        self.input_scale = 255
"""
NAMES = {"task": "theirs.inner.code:Task", "model.network": "theirs.inner.code:Net"}


def enter(folder, monkeypatch):
    """As a new process would, in a folder with a package that leaves a trace when it is imported."""
    (folder / "theirs/inner").mkdir(parents=True, exist_ok=True)
    (folder / "theirs/__init__.py").write_text("open('ran', 'w').close()")
    (folder / "theirs/inner/code.py").write_text(CODE)
    (folder / "ran").unlink(missing_ok=True)
    monkeypatch.chdir(folder)
    sys.path[:] = [path for path in sys.path if not Path(path, "theirs").exists()]
    for name in ("theirs", "theirs.inner", "theirs.inner.code"):
        sys.modules.pop(name, None)


@pytest.fixture(autouse=True)
def new_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("FACETASKS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    enter(tmp_path, monkeypatch)


def model_with(folder, settings):
    card = shutil.copytree(ROOT / "tests/released/0.1.0/gaze-model", folder / "model") / "model.json"
    content = json.loads(card.read_text())
    card.write_text(json.dumps(content | {"settings": content["settings"] | settings}))
    return str(card.parent)


@pytest.mark.parametrize("key", NAMES)
def test_unknown_code_is_refused_before_anything_is_imported(tmp_path, key):
    model, search_path = model_with(tmp_path, {key: NAMES[key]}), list(sys.path)
    for load in (
        lambda: facetasks.load_model(model),
        lambda: facetasks.load_model(model, allow_code="theirs.inner.code:Other"),
        lambda: _load_pyfunc(model),
        lambda: Space({"name": "stored", "task": "gaze", key: NAMES[key]}, {}, "a sweep"),
        lambda: app(["predict", model, "."], standalone_mode=False),
        lambda: app(["evaluate", model, "."], standalone_mode=False),
        lambda: app(["export", model, "--onnx", "a.onnx"], standalone_mode=False),
    ):
        with pytest.raises(facetasks.UserError, match=f"inner/code.py.*--allow-code {NAMES[key]}"):
            load()
    assert not (tmp_path / "ran").exists() and sys.path == search_path


def test_code_can_be_allowed_for_one_call(tmp_path, monkeypatch, capsys):
    model, names = model_with(tmp_path, NAMES), list(NAMES.values())
    with pytest.raises(facetasks.UserError, match="code:Net"):
        facetasks.load_model(model, allow_code=names[0])
    assert not (tmp_path / "ran").exists()
    assert type(facetasks.load_model(model, allow_code=names).saved.network).__name__ == "Net"
    store = ROOT / "tests/released/0.1.0/gaze-store"
    app(["evaluate", model, str(store), "--allow-code", ",".join(names)], standalone_mode=False)
    assert "angular_error" in capsys.readouterr().out
    with pytest.raises(facetasks.UserError, match="FACETASKS_ALLOW_CODE"):
        _load_pyfunc(model)
    monkeypatch.setenv("FACETASKS_ALLOW_CODE", ", ".join(names))
    assert type(_load_pyfunc(model).model.saved.network).__name__ == "Net"


@pytest.mark.parametrize(
    "naming",
    [
        {"model.network": NAMES["model.network"]},
        {"space.model.network": ["none", NAMES["model.network"]]},
        {"controls": [{"model.network": NAMES["model.network"]}]},
    ],
)
@pytest.mark.parametrize("cache", ["cache", "theirs/__init__.py/unwritable"])
def test_code_that_the_user_has_named_is_allowed_while_it_is_the_same_file(tmp_path, monkeypatch, naming, cache):
    monkeypatch.setenv("FACETASKS_CACHE", str(tmp_path / cache))
    model = model_with(tmp_path, NAMES)
    load_space("demo", naming | {"task": NAMES["task"]})
    enter(tmp_path / "download", monkeypatch)
    with pytest.raises(facetasks.UserError, match="download/theirs"):
        facetasks.load_model(model)
    assert not (tmp_path / "download/ran").exists()
    enter(tmp_path, monkeypatch)
    assert type(facetasks.load_model(model).saved.network).__name__ == "Net"


def test_preparing_with_a_task_names_it(tmp_path, gaze_data):
    facetasks.prepare(gaze_data, "store", 16, task=NAMES["task"])
    assert facetasks.load_model(model_with(tmp_path, {"task": NAMES["task"]})).card["task"] == "gaze"


@pytest.mark.parametrize(
    "settings",
    [
        {"model.size": "full", "model.backbone": "hf-hub:someone/net"},
        {"model.size": "full", "model.backbone": "local-dir:theirs"},
        {"model": {"network": NAMES["model.network"]}},
        {"model.network": [NAMES["model.network"]]},
    ],
)
def test_no_other_setting_of_a_card_leads_to_an_import_or_a_hub(tmp_path, settings):
    with pytest.raises(facetasks.UserError, match=r"timm name|no setting model|should be module:Class"):
        facetasks.load_model(model_with(tmp_path, settings))
    assert not (tmp_path / "ran").exists()


def test_a_network_may_have_an_input_scale_attribute_of_its_own(tmp_path, gaze_store):
    save_model(Location(str(tmp_path / "model")), start(gaze_store, model__network=NAMES["model.network"]), {})
    model = facetasks.load_model("model", allow_code=NAMES["model.network"])
    assert model.saved.network.input_scale == 255 and model.card["input_scale"]["mean"] == list(IMAGENET.mean)
