"""The driver and MLflow over real folders, with made-up fits."""

from contextlib import ExitStack

import pytest

from facetasks.results.usage import Usage
from facetasks.runtime.sweep import conclude
from facetasks.runtime.tracking.runs import changing_runs, sweep_runs
from facetasks.runtime.tracking.tracker import Tracker
from facetasks.search.failures import OUT_OF_MEMORY
from facetasks.storage.location import without_credentials
from tests.commands import free_port, mlflow_runs
from tests.simulated.driving import driver_of
from tests.simulated.made_up import after_an_epoch, demo, end, run


@pytest.fixture
def start(tmp_path):
    """Each new driver ends the one before."""

    def new_driver(*overrides, slots=1):
        last.close()
        return last.enter_context(driver_of(demo(tmp_path, *overrides), slots))

    with ExitStack() as last:
        yield new_driver


def test_the_same_error_everywhere_ends_the_sweep_but_lack_of_memory_does_not(start):
    driver = start()
    assert len(run(driver, lambda fit: "broken").fits) == 3 and driver.giving_up
    driver = start("name=memory")
    assert run(driver, lambda fit: fit.settings["model.window_size"] < 7 and OUT_OF_MEMORY).table().ranking()


def test_quick_failures_wait_for_a_slow_fit_that_works(start):
    driver = start(slots=4)
    slow, *quick = (driver.next_fit() for _ in range(4))
    for fit in quick:
        end(driver, fit, "broken")
    assert driver.next_fit() is None
    driver.epoch_ended(after_an_epoch(slow))
    assert driver.next_fit() is not None


def test_retrying_old_failures_does_not_end_a_rerun(start):
    def error(fit):
        return fit.settings["train.lr"] < 1e-3 and "broken"

    run(start("search.race=false"), error)
    again = start("search.race=false")
    assert len(run(again, error).table().ranking()) == 4 and not again.giving_up


def test_a_lost_fit_goes_on_first_and_each_try_counts_towards_the_time_spent(start):
    driver = start()
    first = driver.next_fit()
    for epochs_done in (1, 2):
        usage = Usage(images=100, seconds={"train": 2}, memory=epochs_done)
        driver.epoch_ended(after_an_epoch(first).replace(epochs_done=epochs_done, usage=usage))
        assert driver.snapshot().spent.usage.images == 100 * epochs_done
        driver.fit_lost(first, seconds=0.5)
        assert driver.next_fit() == first
    spent = driver.snapshot().spent
    assert (spent.usage.images_per_second, spent.usage.memory) == (50, 2)
    assert spent.time_by_activity() == {"training steps": 4, "work lost to faults": 1}


def test_a_worker_is_told_how_many_fits_of_its_architecture_are_to_come(start):
    def later_fits(*overrides, slots=1):
        driver = start("search.race=false", *overrides, slots=slots)
        end(driver, driver.next_fit())  # it took a second
        return driver.later_fits(driver.next_fit())

    assert later_fits("name=windows") == (48 - 2) / 4
    assert later_fits("name=rates", "model.window_size=2", slots=2) == (12 - 2) / 2
    assert later_fits("name=budget", "search.max_hours=0.005") < 18 / 4


def test_the_checkpoint_of_a_fit_that_has_ended_goes_with_the_sweep(start):
    driver = start("model.window_size=2", "train.lr=3e-3")
    snapshot = run(driver)
    for key in (snapshot.cells[0].key, unfinished := "0" * 16):
        driver.fits.checkpoint(key).write(b"")
    conclude(driver, "finished")
    assert driver.fits.keys("checkpoints") == {unfinished}


def test_proposals_that_were_cut_short_go_on_first(start):
    optuna = "space.train.lr={low: 1e-4, high: 1e-2, log: true}"
    driver = start(optuna, slots=4)
    running = [driver.next_fit() for _ in range(4)]
    for _ in range(20):
        end(driver, running.pop(0))
        running.append(driver.next_fit())
    for fit in running:
        driver.fits.checkpoint(fit.key).write(b"")
    conclude(driver, "interrupted")
    resumed = start(optuna, slots=4)
    assert {resumed.next_fit().key for _ in range(4)} == {fit.key for fit in running}


def test_weights_stay_for_the_leaders_and_for_a_row_that_a_retry_may_complete(start):
    def unlucky(fit):
        return fit.params == {"model.window_size": 1, "train.lr": 3e-3} and fit.fold == "p1" and "a full disk"

    for error, kept in ((unlucky, 6 + 5), (lambda fit: None, 6)):
        run(driver := start("search.race=false", "search.keep_weights=1"), error)
        assert len(driver.fits.keys("weights")) == kept


def test_mlflow_has_one_winner_and_no_stale_mean_as_a_sweep_changes(start, tmp_path):
    def sync(*overrides):
        driver = start("space.model.window_size=[1,7]", "train.lr=3e-3", *overrides)
        snapshot = run(driver)
        for name in ("results.csv", "summary.json", "report.html"):
            (driver.folder.root / name).write(b"")
        Tracker(driver.setup.run, driver.history.id).sync(sweep_runs(snapshot, driver.folder), final=True)
        runs = mlflow_runs(f"sqlite:///{tmp_path}/mlflow.db", "demo")[1]["configuration"]
        own = [run.data for run in runs if run.data.tags["facetasks.sweep"] == driver.history.id]
        return len(runs), sorted((run.tags["state"], run.metrics.get("score", 0) > 0) for run in own)

    raced = [("dropped", False), ("winner", True)]
    assert sync("search.folds=p2") == (2, [("complete", True), ("winner", True)])
    assert sync() == (2, raced)
    assert sync("search.sealed=p1") == (4, raced)  # a new version, beside the runs of the first


def test_mlflow_mends_a_write_cut_short_and_a_deleted_run_and_else_reads_no_child_again(start, tmp_path, monkeypatch):
    from mlflow import MlflowClient

    driver = start("model.window_size=1", "train.lr=3e-3", "search.folds=p1,p2")
    snapshot, read, search = run(driver), [], MlflowClient.search_runs

    def sync():
        """The client, the fits' runs, and the levels of the runs that the sync read."""
        with monkeypatch.context() as patch:
            patch.setattr(MlflowClient, "search_runs", lambda *a, **k: read.extend(page := search(*a, **k)) or page)
            read.clear()
            Tracker(driver.setup.run, driver.history.id).finish(sweep_runs(snapshot, driver.folder))
        client, runs = mlflow_runs(f"sqlite:///{tmp_path}/mlflow.db", "demo")
        return client, runs["fold"], {found.data.tags["level"] for found in read}

    for cell in snapshot.cells:  # a folder cannot be uploaded as a file
        driver.fits.predictions(cell.key).remove()
        (driver.fits.predictions(cell.key) / "part").write(b"")
    assert [fit.info.status for fit in sync()[1]] == ["RUNNING"]
    for cell in snapshot.cells:
        driver.fits.predictions(cell.key).remove()
        driver.fits.predictions(cell.key).write(b"{}")
    client, fits, _ = sync()
    for fit in fits:
        assert fit.info.status == "FINISHED" and len(client.list_artifacts(fit.info.run_id)) == 1
        assert [epoch.value for epoch in client.get_metric_history(fit.info.run_id, "held_out_score")] == [9]
    assert sync()[2] == {"sweep"}
    client.delete_run(fits[0].info.run_id)
    assert len(sync()[1]) == len(fits) == 2


def test_following_gives_a_configuration_again_only_if_it_changed_or_was_not_written(start):
    driver = start()
    for _ in range(3):
        end(driver, driver.next_fit())
    runs = changing_runs(driver.snapshot, driver.folder)
    assert any(run.tags["level"] == "screening" for run in runs())  # as a write that fails leaves it
    assert [len(list(runs())) for _ in range(2)] == [1 + 3 * 2, 1]
    end(driver, fit := driver.next_fit())
    assert [run.key for run in runs()][2:] == [fit.key]


def test_the_driver_keeps_no_curve_or_settings_for_each_fit(start):
    run(start("search.race=false"))
    for snapshot in (start("search.race=false").snapshot(), run(start("name=live", "search.race=false"))):
        assert not any(cell.curve for cell in snapshot.cells)
        assert len({id(cell.settings) for cell in snapshot.cells}) == len(snapshot.rows) == 8


def test_a_server_that_is_away_is_only_a_warning(start, caplog):
    driver = start(f"tracking_uri=http://me:hunter2@127.0.0.1:{free_port()}")
    snapshot = run(driver)
    Tracker(driver.setup.run, driver.history.id).finish(sweep_runs(snapshot, driver.folder))
    assert "cannot be reached" in caplog.text and "is behind" in caplog.text
    assert "hunter2" not in caplog.text + snapshot.model_dump_json()


def test_credentials_are_blanked():
    assert "hidden" not in without_credentials("postgresql://host/db?sslpassword=hidden&access_token=hidden")
    assert (
        without_credentials("postgresql://ml:Ab3/x@Y9+q@db/runs?password=x") == "postgresql://***@db/runs?password=***"
    )
    assert without_credentials("sqlite:////home/me@lab/mlflow.db") == "sqlite:////home/me@lab/mlflow.db"
