"""What a warm worker remembers of the weights that its fits start from."""

import os
import time

from facetasks.catalog import TASKS
from facetasks.models import card as model_card
from facetasks.models import pretrained
from facetasks.storage.location import Location
from facetasks.training.saved_model import save_model
from tests.fits import recipe_for, start


def counted(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: calls.append(arguments) or function(*arguments))
    return calls


def test_a_weights_file_is_hashed_again_only_when_it_changes(tmp_path, monkeypatch):
    hashed, file = counted(monkeypatch, pretrained, "file_digest"), tmp_path / "own.safetensors"
    file.write_bytes(b"first")
    before, recipe = file.stat(), recipe_for("gaze", 32, model__size="full", model__pretrained=str(file))
    (first,) = {pretrained.starting_point(TASKS["gaze"], recipe) for _ in range(3)}
    assert len(hashed) == 1
    while file.stat().st_ctime_ns == before.st_ctime_ns:  # a file's clock may be coarse
        time.sleep(0.01)
        file.write_bytes(b"other")
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))  # as `cp -p` does
    assert pretrained.starting_point(TASKS["gaze"], recipe) != first


def test_what_a_model_trained_on_is_read_again_only_when_it_changes(gaze_store, tmp_path, monkeypatch):
    monkeypatch.setattr(model_card, "_trained_on", {})
    reads = counted(monkeypatch, model_card, "read_weights")
    for fold in (0, 1):
        training = start(gaze_store, fold)
        save_model(Location(str(tmp_path)), training, {})
        for _ in range(2):
            seen = model_card.trained_on(str(tmp_path))
            assert seen.images.tolist() == gaze_store.labels.image_hash[training.fold.train].tolist()
    assert len(reads) == 2
