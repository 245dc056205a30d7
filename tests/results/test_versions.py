"""A wider question extends a sweep. Another never replaces its answer."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

from facetasks import UserError
from facetasks.models.card import find_model
from facetasks.results.folder import SweepFolder, existing_sweep
from facetasks.results.versions import find_trained, place_model
from facetasks.search.from_sweep import space_of_configuration
from facetasks.search.space.space import load_space
from facetasks.storage.location import Location
from tests.simulated.driving import driver_of
from tests.simulated.made_up import SMALL, after_an_epoch, demo, end, run, scores, sweep, trained

OPTUNA = ["space.train.lr={low: 1e-4, high: 1e-2, log: true}", "search.max_configs=6"]


@pytest.mark.parametrize(
    "wider",
    ["space.model.window_size=[1,2,7]", "search.seeds=2", "space.model.image_size=[56,112]", "search.max_hours=9"],
)
def test_a_wider_question_extends_the_sweep(wider, tmp_path):
    first, second = sweep(tmp_path, *SMALL), sweep(tmp_path, *SMALL, wider)
    assert (second.id, second.version, second.reused) == (first.id, 1, 12)
    assert not (tmp_path / "demo/versions").exists()


@pytest.mark.parametrize(
    ("other", "said"),
    [
        ("data={data}", "other data"),
        ("train.epochs=9", "train.epochs="),
        ("search.folds=p1,p2", "search.folds=[]"),
        ("space.model.window_size=[2,7]", "other configurations"),
    ],
)
def test_another_question_keeps_the_answer_and_the_model_as_a_version(other, said, gaze_store, tmp_path, caplog):
    first = sweep(tmp_path, *SMALL)
    results = (tmp_path / "demo/results.csv").read_bytes()
    (tmp_path / "demo/model").mkdir()
    for name in ("model/model.safetensors", "model/model.json", "model/notes.txt", "notes.txt"):
        (tmp_path / "demo" / name).write_text(name)
    second = sweep(tmp_path, *SMALL, other.format(data=gaze_store.path))
    assert second.version == 2 and second.id != first.id and second.phase == "finished"
    assert said in caplog.text and f"It is kept in {tmp_path}/demo/versions/1" in caplog.text
    folder, kept = existing_sweep(f"{tmp_path}/demo/versions/1")
    assert (kept.phase, kept.spent, scores(kept)) == ("finished", first.spent, scores(first))
    assert (folder.root / "results.csv").read() == results
    assert folder.model.names() == ["model.json", "model.safetensors"]
    assert sorted(path.parent.name for path in tmp_path.rglob("notes.txt")) == ["demo", "model"]
    assert space_of_configuration(folder.root.url, {})[0].base.id == first.rows[first.table().ranking()[0]].id
    back = sweep(tmp_path, *SMALL)
    assert (trained(back), scores(back)) == (0, scores(first))


def test_a_second_dataset_is_searched_with_a_whole_budget(gaze_store, tmp_path):
    sweep(tmp_path, *OPTUNA)
    second = sweep(tmp_path, *OPTUNA, f"data={gaze_store.path}")
    assert len(second.rows) == 6 and trained(second) == len(second.cells) >= 6


def test_a_sweep_that_has_only_failed_is_no_version(tmp_path):
    assert sweep(tmp_path, *SMALL, error=lambda fit: "broken").phase == "failed"
    assert sweep(tmp_path, *SMALL, "train.epochs=9").version == 1


def test_a_larger_image_size_leaves_the_other_fits_their_store(landmark_data, tmp_path):
    fixed = ["model.tcam.stages=[]", "train.lr=1e-3", "train.backbone_lr=1e-3"]

    def keys(sizes):
        space = [*fixed, f"space.model.image_size={sizes}", f"data={landmark_data}", f"storage={tmp_path}"]
        with driver_of(load_space("landmarks", [*space, "model.size=debug", "controls=[]"]), slots=9) as driver:
            return {fit.key for fit in iter(driver.next_fit, None)}

    assert keys([64]) < keys([64, 320])


def test_a_configuration_that_was_stopped_is_trained_when_it_is_asked_for_alone(tmp_path):
    with driver_of(demo(tmp_path, *SMALL, "search.race=true")) as driver:
        stopped = after_an_epoch(driver.next_fit()).replace(status="stopped", score=9)
        driver.fit_ended(driver.fits.end(stopped))
        run(driver)
    window = stopped.settings["model.window_size"]
    alone = sweep(tmp_path, *SMALL, "search.race=true", f"space.model.window_size=[{window}]")
    assert alone.phase == "finished" and alone.table().complete.all()
    assert "stopped" in {cell.status for cell in existing_sweep(f"{tmp_path}/demo/versions/1")[1].cells}


def test_a_new_model_puts_the_last_one_aside(tmp_path):
    folder = SweepFolder(Location(str(tmp_path)), "demo")
    for text in (b"a", b"b", b"a", b"b", b"c"):
        for name in ("model.json", "model.safetensors"):
            (folder.fits.weights("0" * 16) / name).write(text)
        place_model(folder.fits.weights("0" * 16), folder)
    assert [(place / "model.safetensors").read() for place in folder.models()] == [b"c", b"a", b"b"]


@pytest.mark.parametrize("name", ["results.csv", "report/figure.png", "model/model.json", "state.json"])
def test_a_folder_of_the_users_is_not_taken_over(name, tmp_path):
    Location(f"{tmp_path}/demo/{name}").write(b"mine")
    with pytest.raises(UserError, match="is not a sweep's folder"):
        sweep(tmp_path, *SMALL)
    assert [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()] == [b"mine"]


@pytest.mark.parametrize("name", ["_fits", "mlartifacts", "mlflow.db"])
def test_the_parts_of_a_storage_are_no_names_for_a_sweep(name, tmp_path):
    with pytest.raises(UserError, match="name"):
        sweep(tmp_path, *SMALL, f"name={name}")


@pytest.mark.parametrize("content", [None, b"", b'{"format_version": 1}', b"\0" * 99, b"[]"])
@pytest.mark.parametrize("name", ["state.json", "sweep.json", "results.csv", "summary.json"])
def test_a_view_that_is_lost_or_damaged_is_rebuilt(name, content, tmp_path):
    first, file = sweep(tmp_path, *OPTUNA), tmp_path / "demo" / name
    file.unlink() if content is None else file.write_bytes(content)
    (tmp_path / "_fits/records/._0123456789abcdef.json").write_bytes(b"\0\5")  # as macOS leaves on other disks
    assert scores(existing_sweep(f"{tmp_path}/demo")[1]) == scores(first)
    again = sweep(tmp_path, *OPTUNA)
    assert (again.id, trained(again), scores(again)) == (first.id, 0, scores(first))
    assert len(file.read_bytes()) > 300


def test_with_no_manifest_and_no_snapshot_the_fits_are_still_found(tmp_path):
    first = sweep(tmp_path, *SMALL)
    for name in ("state.json", "sweep.json"):
        (tmp_path / "demo" / name).unlink()
    with pytest.raises(UserError, match="Run its `facetasks sweep` command again"):
        existing_sweep(f"{tmp_path}/demo")
    again = sweep(tmp_path, *SMALL)
    assert (trained(again), scores(again)) == (0, scores(first))


def test_a_folder_that_was_copied_alone_is_not_rebuilt_from_no_fits(tmp_path):
    sweep(tmp_path / "runs", *SMALL)
    copy = shutil.copytree(tmp_path / "runs/demo", tmp_path / "demo")
    (copy / "state.json").write_text("{")
    with pytest.raises(UserError, match="its fits are not in"):
        existing_sweep(str(copy))


def test_a_sweeps_folder_may_be_a_link_to_another_disk(tmp_path):
    for name in ("runs", "disk"):
        (tmp_path / name).mkdir()
    (tmp_path / "runs/demo").symlink_to(tmp_path / "disk")
    first = sweep(tmp_path / "runs", *SMALL)
    (tmp_path / "disk/state.json").unlink()
    folder, snapshot = existing_sweep(f"{tmp_path}/runs/demo")
    assert scores(snapshot) == scores(first)
    with tarfile.open(Path(__file__).parents[1] / "released/0.4.0/storage.tar.xz") as archive:
        for name in ("model.json", "model.safetensors"):
            (folder.model / name).write(archive.extractfile(f"runs/rates/model/{name}").read())
    key = find_model(folder.model.url)[1]["fit"]["key"]
    place_model(find_trained(folder, [key]), folder)
    assert find_trained(folder, [key]) == folder.model and folder.models() == [folder.model]


@pytest.mark.parametrize("slots", [1, 4])
@pytest.mark.parametrize("budget", [[], ["search.max_configs=3"]], ids=["grid", "proposals"])
def test_two_spellings_of_one_fit_are_one_row(budget, slots, tmp_path):
    space = demo(tmp_path, *SMALL, "space.train.precision=[auto,fp32]", *budget)
    with driver_of(space, slots=slots) as driver:
        while fits := list(iter(driver.next_fit, None)):
            for fit in fits:
                end(driver, fit)
        snapshot = run(driver)
    assert sorted(row.settings["model.window_size"] for row in snapshot.rows) == [1, 2]
    assert snapshot.phase == "finished" and len({cell.key for cell in snapshot.cells}) == len(snapshot.cells) == 12


def test_a_damaged_record_is_set_aside_and_trained_again(tmp_path, caplog):
    first = sweep(tmp_path, *SMALL)
    file = tmp_path / f"_fits/records/{first.cells[3].key}.json"
    file.write_bytes(cut := file.read_bytes()[:200])
    again = sweep(tmp_path, *SMALL)
    assert (trained(again), scores(again), again.version) == (1, scores(first), 1)
    assert (tmp_path / "_fits/damaged" / file.name).read_bytes() == cut and "is set aside" in caplog.text


def test_a_later_releases_manifest_is_refused_and_left_alone(tmp_path):
    sweep(tmp_path, *SMALL)
    file = tmp_path / "demo/sweep.json"
    file.write_text(later := json.dumps(json.loads(file.read_text()) | {"format_version": 99}))
    with pytest.raises(UserError, match="a later facetasks"):
        sweep(tmp_path, *SMALL)
    assert file.read_text() == later
