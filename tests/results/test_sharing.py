"""Fits belong to the storage: no sweep trains one twice, or removes what another needs."""

import shutil
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from facetasks import UserError
from facetasks.results.fits import FitStore
from facetasks.results.upkeep.cleaning import clean
from facetasks.runtime.pool import driver as driving
from facetasks.runtime.sweep import conclude, outcome
from facetasks.search.from_sweep import space_or_sweep, space_to_sweep
from facetasks.storage.location import Location
from tests.fits import job_for
from tests.simulated.driving import driver_of
from tests.simulated.made_up import SMALL, demo, end, run, scores, sweep, trained
from tests.test_released import FIRST

OPTUNA = ["space.train.lr={low: 1e-4, high: 1e-2, log: true}", "search.max_configs=14"]


@pytest.fixture(autouse=True)
def no_pause_between_asking(monkeypatch):
    monkeypatch.setattr(driving, "ASK_AGAIN_SECONDS", 0)


@pytest.mark.parametrize(
    "settings", [[], SMALL, OPTUNA, ["search.sealed=p1"]], ids=["race", "grid", "optuna", "sealed"]
)
def test_the_same_sweep_under_a_second_name_trains_nothing(settings, tmp_path):
    with driver_of(demo(tmp_path, *settings), slots=4) as driver:  # its fits end out of order
        while wave := list(iter(driver.next_fit, None)):
            for fit in reversed(wave):
                end(driver, fit)
        first = conclude(driver, outcome(driver))
    second = sweep(tmp_path, *settings, "name=second", error=lambda fit: pytest.fail("It trained."))
    assert scores(second) == scores(first) and second.id != first.id


def test_sweeps_that_run_at_once_train_each_fit_once(tmp_path):
    together, fits = threading.Barrier(3), []

    def one(name):
        with driver_of(demo(tmp_path, "search.race=false", f"name={name}"), slots=2) as driver:
            together.wait()
            while (fit := driver.next_fit()) or not driver.is_over:
                if fit:
                    fits.append(fit.key)
                    end(driver, fit)
            return conclude(driver, outcome(driver))

    with ThreadPoolExecutor(3) as pool:
        snapshots = list(pool.map(one, "abc"))
    assert set(Counter(fits).values()) == {1} and sum(map(trained, snapshots)) == len(fits) == 48
    assert all(scores(snapshot) == scores(snapshots[0]) for snapshot in snapshots)


@pytest.mark.parametrize("fate", ["finishes", "fails", "dies"])
def test_a_sweep_waits_for_a_fit_that_another_is_training(fate, tmp_path):
    with driver_of(demo(tmp_path, *SMALL, "name=second")) as second:
        with driver_of(demo(tmp_path, *SMALL)) as first:
            taken = first.next_fit()
            while fit := second.next_fit():
                end(second, fit)
            assert not second.is_over and len(second.fits.keys("records")) == 11
            if fate == "dies":
                first.claims.release_all = lambda: None
            else:
                end(first, taken, "broken" if fate == "fails" else None)
        snapshot = run(second)
    assert snapshot.table().complete.all() and trained(snapshot) == (11 if fate == "finishes" else 12)


def test_weights_stay_while_any_sweep_wants_them(tmp_path):
    def kept():
        fits = FitStore.of(Location(str(tmp_path)))
        return Counter(fits.record(key).settings["model.window_size"] for key in fits.keys("weights"))

    sweep(tmp_path, *SMALL, "space.model.window_size=[2,7]", "name=wide")
    sweep(tmp_path, *SMALL)
    assert kept() == {1: 6, 2: 6}
    sweep(tmp_path, *SMALL, "space.model.window_size=[1,2,7]", "name=wide")
    assert kept() == {1: 6}
    sweep(tmp_path, *SMALL, "train.epochs=9", "name=wide")
    sweep(tmp_path, *SMALL, "train.epochs=9")
    assert kept() == {1: 6 + 1}  # the earlier versions keep one fit, for their reports


def test_a_sweep_removes_no_weights_that_a_running_one_may_yet_want(tmp_path):
    with driver_of(demo(tmp_path, *SMALL, "space.model.window_size=[2,7]", "name=slow")) as slow:
        sweep(tmp_path, *SMALL)
        with pytest.raises(UserError, match="is running"):
            clean(slow.folder.storage, None, remove=True)
        snapshot = run(slow)
    winner = snapshot.rows[snapshot.table().ranking()[0]].id
    assert {cell.key for cell in snapshot.cells if cell.config == winner} < slow.fits.keys("weights")
    assert len(slow.fits.keys("weights")) == 12


def test_a_key_has_the_precision_that_auto_stood_for_and_a_sweep_keeps_to_it(tmp_path):
    def fits(name, setting, hardware):
        with driver_of(demo(tmp_path, *SMALL, f"name={name}", setting), precision=hardware) as driver:
            return trained(snapshot := run(driver)), {driver.fits.record(cell.key).precision for cell in snapshot.cells}

    assert fits("a", "train.precision=fp32", "bf16") == (12, {"fp32"})
    assert fits("a", "train.precision=auto", "bf16")[1] == {"bf16"}
    assert fits("a", "train.precision=auto", "fp16") == (0, {"bf16"})
    assert fits("b", "train.precision=bf16", "fp16") == (0, {"bf16"})


def test_a_starting_model_is_keyed_by_its_content(tmp_path):
    def key(model):
        setup, _ = job_for(f"{FIRST}/space.yaml", f"data={FIRST}/gaze-store", f"model.start_from={model}")
        return setup.fit(setup.space.base, *setup.columns[0]).key

    copy = shutil.copytree(FIRST / "gaze-model", tmp_path / "copy")
    assert key(FIRST / "gaze-model") == key(copy) != key("null")


def test_two_people_with_one_space_get_a_sweep_each_and_share_its_fits(tmp_path, monkeypatch, caplog):
    def sweep_of(user, source="demo", **settings):
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", user)
        return space_to_sweep(source, {"storage": str(tmp_path)} | settings)

    with driver_of(sweep_of("first")) as first, driver_of(sweep_of("second")) as second:
        assert (first.folder.name, second.folder.name) == ("demo", "demo-second") and first.fits == second.fits
        assert "belongs to first" in caplog.text
    assert [sweep_of(user).run.name for user in ("first", "second")] == ["demo", "demo-second"]
    assert sweep_of("second", f"{tmp_path}/demo").run.name == "demo"
    monkeypatch.delenv("MLFLOW_TRACKING_USERNAME")
    assert space_to_sweep("demo", {"storage": str(tmp_path)}).run.name == "demo"  # by the login, it is the same person


def test_training_a_sweeps_winner_under_a_colleagues_name_leaves_their_model_alone(tmp_path, monkeypatch):
    for user, name in (("first", "final"), ("second", "mine")):
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", user)
        sweep(tmp_path, *SMALL, f"name={name}")
    assert space_or_sweep(f"{tmp_path}/mine", {"name": "final"})[0].run.name == "final-second"
