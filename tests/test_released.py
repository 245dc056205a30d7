"""What a release wrote must open, whole, in every later one. Never write these files again: add a new release's."""

import json
import shutil
import tarfile
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

import facetasks
from facetasks.data.store import Store, verify_store
from facetasks.models.card import find_model, write_card
from facetasks.results.folder import SweepFolder
from facetasks.results.study import Evaluation, StudyState
from facetasks.runtime.fit import FitRun, take_resources
from facetasks.runtime.job import Job, Resources
from facetasks.search.from_sweep import space_of_configuration
from facetasks.search.outdated import outdated_fits
from facetasks.search.space.space import load_space
from facetasks.storage.location import Location
from facetasks.training.checkpoint import Checkpoints, finish_writing, restore
from tests.fits import QUICK, finish, job_for, start, sweep_here
from tests.simulated.driving import driver_of

FIRST = Path(__file__).parent / "released/0.1.0"  # made from drawn faces
SECOND = FIRST.with_name("0.2.0")  # what the first lacks, trained on its store
WITHOUT_DROP_PATH = "space.model.drop_path={choices: [0], when: {model.name: [res-swin-ge]}}"  # as in the changelog


@pytest.mark.parametrize(("task", "score"), [("gaze", 14.6763), ("landmark", 63.7276)])
def test_a_released_model_scores_a_released_store_as_it_did(task, score):
    verify_store(FIRST / f"{task}-store")
    model = facetasks.load_model(FIRST / f"{task}-model")
    assert model.evaluate(FIRST / f"{task}-store")["score"] == pytest.approx(score, abs=1e-2)


def test_a_released_sweep_opens_and_resumes_from_its_records_and_checkpoint(tmp_path):
    shutil.copytree(FIRST / "sweep", tmp_path / "sweep")
    assert facetasks.load_results(tmp_path / "sweep")["score"].count() == 5
    space = load_space(str(FIRST / "space.yaml"), [f"data={FIRST}/gaze-store", f"storage={tmp_path}"])
    with driver_of(space) as driver:
        assert driver.searcher.reused == 5 and driver.history.version == 1
        job = Job.of(driver.setup, Resources(1, 0), local=True)
        run = FitRun(job, driver.next_fit(), take_resources(job))
    assert run.training.epochs_done == 1
    assert run.advance().score == pytest.approx(15.0476, rel=0.05)


def test_settings_added_since_leave_the_released_ids_as_they_were():
    released = {
        "gaze": "c7ff419ca2",
        "landmarks": "cd2bb7f0c2",
        "paper-tcam": "ca54bd9f2c",
        "paper-gaze-windows": "cf7d8a70fa",
    }
    as_then = {"paper-tcam": ["model.tcam.global_attention=standard"], "landmarks": []}
    as_then["paper-gaze-windows"] = ["model.drop_path=0", "train.warmup=0"]
    assert {name: load_space(name, as_then.get(name, ["model.drop_path=0"])).base.id for name in released} == released


@pytest.mark.parametrize(
    ("space", "overrides", "unchanged"),
    [
        ("paper-gaze-windows", [], []),
        ("paper-gaze-windows", ["model.drop_path=0"], [1, 2, 7]),
        ("paper-gaze-ablation", [], ["swint-ge", "resnet18-pure"]),
        ("paper-gaze-ablation", [WITHOUT_DROP_PATH], ["res-swin-ge", "swint-ge", "resnet18-pure"]),
        ("paper-tcam-branches", [], ["local", "neither"]),
    ],
)
def test_only_the_networks_that_changed_have_new_ids(space, overrides, unchanged):
    released = json.loads((SECOND / "ids.json").read_text())[space]
    today = load_space(space, [*overrides, "train.warmup=0"]).grid(100)
    assert [next(iter(c.params.values())) for c in today if c.id in released] == unchanged


@pytest.mark.parametrize(("release", "score"), [("0.2.0", 10.28853), ("0.3.0", 10.08893)])
def test_a_model_keeps_the_shifted_windows_that_it_was_trained_with(release, score, tmp_path):
    shutil.copytree(FIRST.with_name(release) / "window-4-model", tmp_path, dirs_exist_ok=True)
    for _ in range(2):
        assert facetasks.load_model(tmp_path).evaluate(FIRST / "gaze-store")["score"] == pytest.approx(score, abs=1e-3)
        write_card(*find_model(str(tmp_path)))  # as `train` does, to add scores


def test_a_released_sweep_says_which_fits_no_longer_match_and_its_winner_is_trained_as_it_won(tmp_path, caplog):
    shutil.copytree(SECOND / "windows-sweep", tmp_path / "sweep")
    assert space_of_configuration(str(tmp_path / "sweep"), {})[0].base.recipe.model.drop_path == 0

    def reused(*overrides):
        storage = shutil.copytree(tmp_path / "sweep", Path(tempfile.mkdtemp(dir=tmp_path), "sweep")).parent
        places = [f"data={FIRST}/gaze-store", f"storage={storage}"]
        with driver_of(load_space(str(SECOND / "windows.yaml"), [*places, *overrides])) as driver:
            return driver.searcher.reused

    assert reused("model.drop_path=0") == 1
    assert "with faulty shifted windows" in caplog.text and "drop_path" not in caplog.text
    assert reused() == 0 and "trained them with model.drop_path=0.0" in caplog.text


def test_a_released_sweep_of_the_paper_with_no_warm_up_is_told_so_and_of_no_other_fault():
    space, then = (load_space("paper-gaze-windows", overrides) for overrides in ([], ["train.warmup=0"]))
    rows = [configuration.row() for configuration in then.grid(7)]
    rows = [row.replace(settings={k: v for k, v in row.settings.items() if k != "model.flip_test"}) for row in rows]
    earlier = SimpleNamespace(task="gaze", rows=rows, fits={f"key{number}": (number, 0) for number in range(7)})
    (note,) = outdated_fits(earlier, space, reused=[])
    assert note.startswith("7 of") and "with train.warmup=0.0. " in note


@pytest.mark.parametrize(
    ("backbone", "device", "reused"),
    [("mobilenetv3_small_050", "A100", 0), ("mobilenetv3_small_050", "cpu", 1), ("skresnet18", "A100", 1)],
)
def test_a_released_record_whose_tcam_blocks_may_have_been_left_out_is_not_used(backbone, device, reused, tmp_path):
    network = [f"model.backbone={backbone}", "model.pretrained=false", "model.image_size=64", "model.tcam.stages=[1]"]
    fixed = ["train.lr=1e-3", "train.backbone_lr=1e-3", f"data={FIRST}/landmark-store", f"storage={tmp_path}"]
    setup, job = job_for("landmarks", *network, *fixed, "train.precision=fp32", "controls=[]")
    today = setup.fit(setup.space.base, *setup.columns[0]).replace(status="finished", score=5, device=device)
    settings = {key: value for key, value in today.settings.items() if key != "model.tcam.global_attention"}
    for record, expected in ((today, 1), (today.replace(settings=settings), reused)):
        job.fits.end(record)
        with driver_of(setup.space) as driver:
            assert driver.searcher.reused == expected

    job.fits.file("records", today.key).remove()
    with driver_of(setup.space) as driver:
        fit = driver.next_fit()
        job.fits.end(today.replace(settings=settings))
        driver.fit_lost(fit)
        assert len(driver.searcher.cells) == reused

    run = FitRun(job, fit, take_resources(job))
    run.training.epochs_done = 1
    run.checkpoints.save(run.training, today.replace(settings=settings).model_dump())
    finish_writing()
    assert FitRun(job, fit, take_resources(job)).training.epochs_done == reused


def test_a_released_integral_model_scores_as_it_did():
    score = facetasks.load_model(SECOND / "integral-model").evaluate(FIRST / "landmark-store")["score"]
    assert score == pytest.approx(50.5030, abs=1e-2)


def test_a_released_muon_checkpoint_resumes():
    settings = {"model__image_size": 64, "model__tcam__stages": [], "train__batch_size": 2}
    training = start(Store(FIRST / "landmark-store"), **QUICK, **settings)
    restore(training, Checkpoints(Location.parse(SECOND / "muon-checkpoint.safetensors")).read())
    muon = training.step.optimisers[0]
    assert len(muon.state) == len(muon.param_groups[0]["params"])
    assert finish(training)[0] == pytest.approx([3.1733], rel=0.01)


def test_a_released_record_has_the_added_settings_at_their_defaults():
    space = load_space(str(FIRST / "space.yaml"), ["space.train.optimiser=[adamw, muon]"])
    fits = SweepFolder.at(Location.parse(FIRST / "sweep")).fits
    records = fits.records(fits.keys("records"))
    assert len(records) == 5
    for record in records.values():
        assert space.recognise(record.settings | record.params).id == record.config


@pytest.mark.parametrize("release", ["0.2.0", "0.5.0"])
def test_a_released_race_stays_finished_or_goes_on(release, tmp_path, monkeypatch):
    with tarfile.open(FIRST.with_name(release) / "races.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    before = json.loads(Path("runs/finished/summary.json").read_text())
    _, finished = sweep_here("six.yaml", "name=finished")
    assert (finished.version, len(finished.fits), finished.reused) == (1, *[before["fits"]["trained"]] * 2)
    assert facetasks.Sweep("runs/finished").summary["best"]["score"] == pytest.approx(before["best"]["score"])
    done = json.loads(Path("runs/cut/summary.json").read_text())["fits"]["finished"]
    _, resumed = sweep_here("six.yaml", "name=cut", "train.weight_decay=0")
    assert (resumed.version, resumed.phase, resumed.reused) == (1, "finished", done) and done and resumed.screening


def test_a_released_study_opens_with_its_names_costs_evaluation_and_binned_model(tmp_path, monkeypatch):
    with tarfile.open(FIRST.with_name("0.6.0") / "study.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    before = facetasks.load_sweep("runs/study-rows").summary
    assert before["best"]["cost"]["latency_ms"] > 0 and [row["name"] for row in before["over_limit"]] == ["Too large"]
    _, again = sweep_here("rows.yaml", "name=study-rows", f"data={FIRST}/gaze-store")
    assert (again.version, again.reused, [row.name for row in again.rows]) == (1, 6, ["With bins", "With L1"])
    (file,) = Path("runs/study/evaluations").iterdir()
    scores = StudyState.read(Location.parse("runs/study/study.json")).steps[-1].evaluation
    assert Evaluation.read(Location.parse(file)).result == scores
    assert facetasks.evaluate("runs/study-bins", "drawn-faces")["score"] == pytest.approx(scores["score"], abs=1e-2)


@pytest.mark.parametrize(("task", "score", "seen"), [("gaze", 14.4282, 12), ("landmark", 51.2405, 0)])
def test_a_released_quick_model_scores_as_it_did_also_with_missing_points(task, score, seen, tmp_path):
    with tarfile.open(FIRST.with_name("0.7.0") / "quick.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    store = FIRST / "gaze-store" if task == "gaze" else tmp_path / "missing-store"
    result = facetasks.evaluate(tmp_path / f"{task}-model", store)
    assert (result["score"], result["trained_on"]) == (pytest.approx(score, abs=1e-2), seen)


def test_a_released_store_and_model_of_own_recordings_keep_their_camera(tmp_path):
    with tarfile.open(FIRST.with_name("0.8.0") / "recordings.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    model = facetasks.load_model(tmp_path / "model")
    assert model.evaluate(tmp_path / "store")["score"] == pytest.approx(11.4154, abs=1e-2)
    assert model.saved.data.made_with["camera"]["matrix"][0] == [700, 0, 330]
