"""`clean` finds all that can go, and nothing else."""

import json
import os
import shutil
import time

import pytest
from filelock import FileLock

from facetasks.results.folder import SweepFolder
from facetasks.results.upkeep.cleaning import clean
from facetasks.storage.location import Location
from tests.simulated.made_up import SMALL, scores, sweep, trained


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("FACETASKS_CACHE", str(folder := tmp_path_factory.mktemp("cache")))
    return folder


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def removed_from(folder, storage, only=None):
    """Without `--yes` nothing goes, and with it just what was listed."""
    before = files_in(folder)
    listed = {
        str(garbage.root / name) for garbage in clean(Location(str(storage)), only, False) for name in garbage.files
    }
    assert files_in(folder) == before
    clean(Location(str(storage)), only, True)
    removed = before - files_in(folder)
    assert {f"{folder}/{name}" for name in removed} == {path for path in listed if path.startswith(f"{folder}/")}
    return removed


def write(folder, names, content=b"x"):
    for name in names:
        Location(f"{folder}/{name}").write(content)
    return set(names)


def test_a_deleted_sweeps_fits_go_and_those_that_it_shared_stay(tmp_path):
    kept = sweep(tmp_path, *SMALL)
    wider = sweep(tmp_path, *SMALL, "name=wider", "space.model.window_size=[1,2,7]")
    assert not removed_from(tmp_path, tmp_path)
    shutil.rmtree(tmp_path / "wider")
    own = {cell.key for cell in wider.cells} - {cell.key for cell in kept.cells}
    assert {name.split("/")[2][:16] for name in removed_from(tmp_path, tmp_path)} == own and len(own) == 6
    again = sweep(tmp_path, *SMALL)
    assert (trained(again), scores(again)) == (0, scores(kept))


@pytest.mark.parametrize("folder", ["demo", "demo/versions/1"])
def test_no_fit_goes_while_a_sweep_cannot_say_which_are_its_own(folder, tmp_path, caplog):
    for epochs in (2, 3):
        sweep(tmp_path, *SMALL, f"train.epochs={epochs}")
    write(tmp_path / folder, ["sweep.json", "state.json"], b"{")
    assert not removed_from(tmp_path, tmp_path) and "every fit stays" in caplog.text


def test_only_a_checkpoint_that_is_a_month_old_goes(tmp_path):
    sweep(tmp_path, *SMALL)
    old, _ = sorted(write(tmp_path, [f"_fits/checkpoints/{digit * 16}.safetensors" for digit in "ab"]))
    os.utime(tmp_path / old, (time.time() - 31 * 86400,) * 2)
    assert removed_from(tmp_path, tmp_path) == {old}


def test_mlflows_copies_of_fold_weights_go_and_models_stay(tmp_path):
    def model(folder, fold):
        names = [f"mlartifacts/{folder}/{name}" for name in ("model.json", "model.safetensors")]
        return write(tmp_path, names, json.dumps({"fit": {"fold": fold}}).encode())

    sweep(tmp_path, *SMALL)
    copy = model(f"{'a' * 32}/artifacts/model", "p00")
    model(f"{'b' * 32}/artifacts/model", "(all)")
    model("mine/artifacts/model", "p00")
    assert removed_from(tmp_path, tmp_path) == copy


def test_one_sweep_is_cleaned_of_its_own_leftovers_alone(tmp_path):
    for name in ("demo", "other"):
        sweep(tmp_path, *SMALL, f"name={name}")
    left = f".{'a' * 32}.partial"
    write(tmp_path, [f"demo/{left}", f"other/{left}", "demo/mine.partial"])
    assert removed_from(tmp_path, tmp_path, SweepFolder(Location(str(tmp_path)), "demo")) == {f"demo/{left}"}


def test_the_cache_loses_what_can_be_made_again_and_is_not_being_made(cache, tmp_path):
    entries = [f"stores/{'a' * 16}", f"downloads/{'b' * 16}", f"stores/.{'c' * 16}.partial"]
    made = write(cache, [f"{entry}/images.arrow" for entry in (*entries, f"stores/.{'c' * 16}.old.partial")])
    write(cache, ["remembered/kind/fact", "mlflow/bucket/mlflow.db", "stores/mine/a", f"stores/{'d' * 16}/a"])
    with FileLock(cache / f"stores/{'d' * 16}.lock"):
        assert removed_from(cache, tmp_path) == made
