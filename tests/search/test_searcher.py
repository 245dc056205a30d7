"""The searcher over made-up scores: what it trains, stops, reuses and spends."""

import math
import shutil
import tempfile
from collections import Counter
from functools import partial

import numpy as np
import pytest

from facetasks.errors import UserError
from facetasks.results.records import Epoch
from facetasks.runtime.sweep import conclude, outcome
from facetasks.search.budget import Budget
from facetasks.search.from_sweep import space_to_sweep
from facetasks.search.race import race
from facetasks.search.race.race import best_first
from facetasks.search.race.verdict import assess
from facetasks.search.setup import SEALED, fold_named
from facetasks.search.space.space_file import parse_overrides
from tests.simulated.driving import driver_of, finished

SECONDS_A_FIT = 36  # a hundredth of an hour


def made_up_score(fit, fold=None):
    settings, fold = fit.settings, sum((fold or fit.fold).encode())
    noise = np.random.default_rng([int(fit.key, 16), fold]).lognormal(0, 0.02)
    person = 1 + fold % 5 / 4
    return (3 + abs(math.log(settings["train.lr"] / 2e-3)) + settings.get("model.window_size", 0) / 5) * person * noise


class Sweep:
    """Runs fits in waves of `slots`, an epoch at a time, on a made-up clock. Each has a storage of its own."""

    scratch = None

    def __init__(
        self, *overrides, space="demo", after=None, slots=1, gpus=0, status=lambda fit: "finished", stop_after=math.inf
    ):
        self.storage = tempfile.mkdtemp(dir=self.scratch)
        if after:
            shutil.copytree(after.storage, self.storage, dirs_exist_ok=True)
        self.space = space_to_sweep(space, parse_overrides([*overrides, f"storage={self.storage}"]))
        self.records = dict(after.records) if after else {}
        self.now, self.trained = 0.0, []
        with driver_of(self.space, slots) as driver:
            self.driver, self.setup, self.searcher = driver, driver.setup, driver.searcher
            spent = driver.budget.spent.replace(slots=slots, gpus_per_fit=gpus)
            driver.budget = self.searcher.budget = Budget(self.space.run.search, spent, lambda: self.now)
            while len(self.trained) < stop_after and (wave := list(iter(driver.next_fit, None))):
                self.now += SECONDS_A_FIT
                for fit in wave:
                    record = self.records[fit.key] = driver.fits.end(self.train(fit, status(fit)).replace(started=1))
                    self.trained.append(record)
                    driver.fit_ended(record)
            conclude(driver, "interrupted" if len(self.trained) >= stop_after else outcome(driver))

    def train(self, fit, status):
        if status != "finished":
            return fit.replace(status=status)
        for epoch in range(1, fit.epochs + 1):
            fit = fit.replace(
                curve=[*fit.curve, Epoch(loss=made_up_score(fit), score=made_up_score(fit) * (2 - epoch / fit.epochs))],
                epochs_done=epoch,
            )
            if epoch < fit.epochs and (stopped := self.searcher.epoch_ended(fit)):
                return stopped
        return finished(fit.replace(seconds=SECONDS_A_FIT), partial(made_up_score, fit), list(self.setup.folds))

    @property
    def winner(self):
        ranking = self.searcher.table.ranking()
        return self.searcher.configurations[ranking[0]] if ranking else None

    def fits_of(self, configuration):
        return sum(record.config == configuration.id and not record.by_fold for record in self.records.values())


@pytest.fixture(autouse=True)
def scratch(tmp_path):
    Sweep.scratch = tmp_path


OPTUNA = "space.train.lr={low: 1e-4, high: 1e-2, log: true}"


def test_the_race_finds_the_full_grids_winner_with_fewer_fits():
    full, raced = Sweep("search.race=false"), Sweep()
    assert len({record.key for record in full.trained}) == len(full.trained) == 8 * 6
    assert raced.winner == full.winner
    assert raced.fits_of(raced.winner) == 6
    assert len(raced.trained) < 24


@pytest.mark.parametrize("slots", [1, 4])
@pytest.mark.parametrize(
    "overrides", [(), ("search.race=false",), (OPTUNA, "search.max_configs=14"), ("search.seeds=2",)]
)
def test_a_finished_sweep_run_again_trains_nothing(overrides, slots):
    first = Sweep(*overrides, slots=slots)
    again = Sweep(*overrides, after=first, slots=slots)
    assert (again.trained, again.winner, again.searcher.reused) == ([], first.winner, len(first.trained))


@pytest.mark.parametrize("overrides", [(), (OPTUNA, "search.max_configs=14")])
@pytest.mark.parametrize("stop_after", [3, 11])
def test_a_resumed_sweep_makes_the_decisions_of_an_undisturbed_one(overrides, stop_after):
    cut = Sweep(*overrides, stop_after=stop_after)
    assert cut.trained + Sweep(*overrides, after=cut).trained == Sweep(*overrides).trained


def test_a_larger_budget_or_a_wider_space_reuses_every_record():
    small = Sweep(OPTUNA, "search.max_configs=5")
    larger = Sweep(OPTUNA, "search.max_configs=9", after=small)
    wider = Sweep(OPTUNA, "search.max_configs=12", "space.train.weight_decay=[0, 0.01]", "search.seeds=2", after=larger)
    assert [len(sweep.searcher.configurations) for sweep in (small, larger, wider)] == [5, 9, 12]
    assert larger.searcher.reused == len(small.records)
    assert wider.searcher.reused == len(larger.records)


def test_other_settings_data_or_workers_never_reuse_a_record(gaze_store):
    first = Sweep()
    for override in ("train.epochs=9", f"data={gaze_store.path}", "resources.workers=2", "search.sealed=p1"):
        assert Sweep(override, after=first).searcher.reused == 0
    assert not Sweep("resources.cpus=2", "search.keep_weights=0", "name=other", after=first).trained


def test_a_pilot_trains_on_everyone_else_and_counts_towards_the_full_sweep():
    pilot = Sweep("search.folds=p2,p5", "search.race=false")
    assert {record.fold for record in pilot.trained} == {"p2", "p5"}
    assert set(pilot.setup.store.labels.group[pilot.setup.folds["p2"].train]) == {"p1", "p3", "p4", "p5", "p6"}
    assert Sweep(after=pilot).searcher.reused == 16
    with pytest.raises(UserError, match=r"search\.folds: there is no fold p9"):
        Sweep("search.folds=p9")


def test_a_control_gets_every_fold_however_badly_it_does():
    sweep = Sweep("controls=[{train.lr: 1e-6}]")
    assert sweep.fits_of(sweep.space.controls[0]) == 6
    assert sweep.winner != sweep.space.controls[0]


@pytest.mark.parametrize("status", ["failed", "diverged"])
def test_a_configuration_with_a_broken_fold_has_no_mean_and_only_a_failure_is_tried_again(status):
    best = Sweep().winner
    broken = Sweep(
        "search.race=false", status=lambda fit: status if (fit.config, fit.fold) == (best.id, "p4") else "finished"
    )
    assert broken.winner != best and len(broken.searcher.table.ranking()) == 7
    again = Sweep("search.race=false", after=broken)
    assert (len(again.trained), again.winner == best) == ((1, True) if status == "failed" else (0, False))


@pytest.mark.parametrize("slots", [1, 3])
@pytest.mark.parametrize("race", ["true", "false"])
@pytest.mark.parametrize("waves", [8, 10, 13])
def test_hours_run_out_with_a_complete_winner(waves, race, slots):
    overrides = OPTUNA, "search.max_configs=60", f"search.race={race}"
    sweep = Sweep(*overrides, f"search.max_hours={waves / 100}", slots=slots)
    assert sweep.searcher.cut_short and sweep.now <= waves * SECONDS_A_FIT
    assert sweep.fits_of(sweep.winner) == 6
    assert not Sweep(*overrides, f"search.max_hours={waves / 100}", after=sweep, slots=slots).trained
    assert Sweep(*overrides, f"search.max_hours={waves / 50}", after=sweep, slots=slots).trained


def test_gpu_hours_are_a_budget_too():
    sweep = Sweep(OPTUNA, "search.max_gpu_hours=0.06", slots=2, gpus=0.5)
    assert 8 <= len(sweep.trained) <= 12
    assert sweep.searcher.cut_short and sweep.fits_of(sweep.winner) == 6


def test_a_budget_too_small_for_one_configuration_gives_no_winner():
    sweep = Sweep("search.max_hours=0.03")
    assert (len(sweep.trained), sweep.winner, sweep.searcher.cut_short) == (3, None, True)


def test_sealed_people_are_in_no_fold_and_score_the_winner_once():
    sweep = Sweep("search.sealed=p1,p4")
    labels = sweep.setup.store.labels
    for fold in sweep.setup.folds.values():
        assert set(labels.group[np.concatenate([fold.train, fold.held_out])]) == {"p2", "p3", "p5", "p6"}
    final = fold_named(SEALED, sweep.setup.task, labels, sweep.space.run.search)
    assert set(labels.group[final.held_out]) == {"p1", "p4"} and not {"p1", "p4"} & set(labels.group[final.train])
    assert [record.config for record in sweep.trained if record.fold == SEALED] == [sweep.winner.id]
    again = Sweep("search.sealed=p1,p4", after=sweep)
    assert (again.trained, again.searcher.sealed, len(again.searcher.looks)) == ([], sweep.trained[-1], 1)


def test_a_single_split_stops_poor_fits_by_epoch(landmark_store):
    overrides = f"data={landmark_store.path}", "train.epochs=10", "search.max_configs=16", "controls=[{train.lr: 1e-6}]"
    sweep = Sweep(*overrides, space="landmarks")
    statuses = Counter(record.status for record in sweep.trained)
    assert statuses["stopped"] >= 4 and statuses["finished"] >= 3
    assert {record.epochs_done for record in sweep.trained if record.status == "stopped"} <= {3, 6}
    assert len(sweep.searcher.table.ranking()) == statuses["finished"]
    assert sweep.trained[0].config == sweep.space.controls[0].id and sweep.trained[0].status == "finished"
    assert not Sweep(*overrides, space="landmarks", after=sweep).trained
    unraced = Sweep(*overrides, "search.race=false", space="landmarks", after=sweep)
    assert [record.status for record in unraced.trained] == ["finished"] * statuses["stopped"]


def test_landmark_tuning_uses_no_test_face(landmark_store):
    (fold,) = Sweep(f"data={landmark_store.path}", space="landmarks", stop_after=0).setup.folds.values()
    labels = landmark_store.labels
    assert sorted([*fold.train, *fold.held_out]) == labels.rows_in("train").tolist()
    assert not set(labels.group[fold.train]) & set(labels.group[fold.held_out])


def test_other_settings_under_the_same_name_start_with_a_whole_budget():
    assert Sweep("search.max_hours=0.1", "train.epochs=9", after=Sweep()).winner


def test_sealed_people_scored_with_another_seed_or_by_an_earlier_search_are_not_a_first_look(caplog):
    first = Sweep("search.sealed=p1,p4")
    assert len(Sweep("search.sealed=p1,p4", "search.seeds=[7]", after=first).searcher.looks) == 2
    assert len(Sweep("search.sealed=p4", "name=other", after=first).searcher.looks) == 2
    assert len(Sweep("search.sealed=p1", after=Sweep("search.folds=p2,p3")).searcher.looks) == 1
    assert "not unseen" not in caplog.text
    assert len(Sweep("search.sealed=p1", "name=other", after=Sweep()).searcher.looks) > 1
    assert "not unseen" in caplog.text


def test_the_best_the_undecided_or_a_named_one_can_be_completed():
    raced = Sweep(OPTUNA, "search.max_configs=12")
    searcher, settings = raced.searcher, (OPTUNA, "search.max_configs=12")
    order = best_first(searcher.table)
    undecided = [rival.row for rival in assess(searcher.table).rivals if rival.verdict == "undecided"]
    assert undecided and len(searcher.table.ranking()) == 1
    wishes = {"3": order[:3], "Undecided": [order[0], *undecided], searcher.rows[order[-1]].id: [order[0], order[-1]]}
    for wish, rows in wishes.items():
        more = Sweep(*settings, f"search.complete={wish}", after=raced, slots=4)
        assert sorted(more.searcher.table.ranking()) == sorted(rows)
        assert len(more.trained) == 6 * (len(rows) - 1)
        assert not Sweep(*settings, f"search.complete={wish}", after=more).trained
        assert not Sweep(*settings, after=more).trained
    assert len(Sweep(*settings, "search.complete=3").searcher.table.ranking()) == 3


@pytest.mark.parametrize(
    ("wish", "message"), [("best", "give how many"), ("0", "give how many"), ("c012345678", "no configuration")]
)
def test_a_wish_that_names_nothing_is_refused(wish, message):
    with pytest.raises(UserError, match=message):
        Sweep(f"search.complete={wish}")


def test_a_configuration_that_halving_stopped_can_be_completed(landmark_store):
    overrides = f"data={landmark_store.path}", "train.epochs=10", "search.max_configs=8"
    sweep = Sweep(*overrides, space="landmarks")
    stopped = next(record for record in sweep.trained if record.status == "stopped")
    (record,) = Sweep(*overrides, f"search.complete={stopped.config}", space="landmarks", after=sweep).trained
    assert (record.key, record.status) == (stopped.key, "finished")


def test_the_best_are_carried_on_with_more_seeds_or_epochs_under_a_new_name():
    raced = Sweep()
    best = [raced.searcher.rows[row].params for row in best_first(raced.searcher.table)[:2]]
    known = sum(raced.fits_of(own) for own in raced.searcher.configurations if own.params in best)
    seeds, longer = (Sweep("search.best=2", more, after=raced) for more in ("search.seeds=2", "train.epochs=8"))
    for sweep in (seeds, longer):
        assert (sweep.space.run.name, [row.params for row in sweep.searcher.rows]) == ("demo-best2", best)
        assert sweep.searcher.table.complete.all()
    assert (len(seeds.trained), len(longer.trained)) == (2 * 2 * 6 - known, 2 * 6)
    assert {record.epochs for record in longer.trained} == {8}
    with pytest.raises(UserError, match="There is no sweep"):
        Sweep("search.best=2")


def test_a_race_that_ended_under_other_rules_stays_ended(monkeypatch):
    first = Sweep(OPTUNA, "search.max_configs=12")
    monkeypatch.setattr(race, "WORTH_A_SCREENING", 1e-9)
    assert not Sweep(OPTUNA, "search.max_configs=12", after=first).trained
    assert len(Sweep(OPTUNA, "search.max_configs=13", after=first).trained) > 7


def test_a_screening_fit_that_diverged_does_not_bar_a_row_that_must_be_completed():
    best = Sweep("search.race=false").winner
    raced = Sweep(status=lambda fit: "diverged" if fit.config == best.id else "finished")
    assert raced.winner != best
    for wish in ("search.race=false", f"search.complete={best.id}"):
        again = Sweep(wish, after=raced)
        assert again.winner == best and not Sweep(wish, after=again).trained
