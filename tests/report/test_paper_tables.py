"""Named rows, the mean and deviation over seeds, and `report` on several configurations."""

import statistics
from dataclasses import replace
from pathlib import Path

import optuna
import pytest

import facetasks
from facetasks.errors import UserError
from facetasks.exhibits import Marked, MeanAndSd
from facetasks.report.html import table_text
from facetasks.report.html.across.study_page import Source, table_section
from facetasks.report.html.latex import as_latex
from facetasks.report.html.results_table import Result, results_table, sweep_results
from facetasks.report.html.sweep_page import sweep_page
from facetasks.report.names import configuration_name
from facetasks.results.study import StepState
from facetasks.runtime.sweep import conclude
from facetasks.search.from_sweep import space_to_sweep
from facetasks.search.space.document import as_yaml
from facetasks.search.space.proposer import Proposer
from facetasks.search.space.space import load_space
from tests import drawn
from tests.fits import sweep_here
from tests.report.support import SMALL, tables
from tests.simulated.driving import driver_of

NAMES = ["Ours: 100% & more", "Plain"]
ROWS = f"rows=[{{name: '{NAMES[0]}', model.window_size: 1}}, {{name: Plain, model.name: plain}}]"


@pytest.fixture(scope="module")
def no_space(tmp_path_factory):
    (file := tmp_path_factory.mktemp("spaces") / "named.yaml").write_text("task: gaze\nmodel.size: debug")
    return str(file)


@pytest.fixture(scope="module")
def named(no_space, awkward_store, tmp_path_factory):
    settings = [f"data={awkward_store}", f"storage={tmp_path_factory.mktemp('named')}", "model.size=debug", *SMALL]
    return sweep_here(no_space, *settings, ROWS, "train.epochs=1", "search.seeds=2")


def test_rows_stand_in_their_own_order_with_the_mean_and_deviation_over_seeds(named):
    page, snapshot = sweep_page(*named, with_faces=True), named[1]
    found = tables(page.exhibits)
    assert page.missing == [] and [row["model"] for row in found["results"]] == [*NAMES, "baseline"]
    for row, line in zip(snapshot.rows, found["results"], strict=False):
        own = [cell for cell in snapshot.cells if cell.config == row.id]
        seeds = [statistics.mean(cell.score for cell in own if cell.seed == seed) for seed in (0, 1)]
        (cell,) = list(line.values())[1:]
        assert isinstance(cell, Marked) == any(fit.status == "collapsed" for fit in own)
        cell = cell.value if isinstance(cell, Marked) else cell
        assert (cell.mean, cell.sd) == pytest.approx((statistics.mean(seeds), statistics.stdev(seeds)))
    assert {row["row"] for row in found["leaderboard"]} == set(NAMES)
    assert "same-faces" in [getattr(exhibit, "name", "") for exhibit in page.exhibits]


def test_names_outlast_show_and_carrying_on(named, tmp_path):
    path = named[0].root.url
    (tmp_path / "shown.yaml").write_text(as_yaml(space_to_sweep(path, {})))
    assert [row.name for row in Proposer(load_space(str(tmp_path / "shown.yaml"))).enumerated] == NAMES
    assert {row.name for row in Proposer(space_to_sweep(path, {"search.best": 2})).enumerated} == set(NAMES)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["rows=[{model.window_size: 1}]"], "needs a `name`"),
        (["rows=[{name: A}, {name: a, train.lr: 1}]"], "two are named a"),
        (["rows=[{name: A, model.window: 1}]"], "rows: A: .*model.window_size"),
        (["rows={A: {train.lr: 1}}"], "give a list"),
        (["rows=[{name: A, model.name: swint-ge}]", "model.name=plain"], "every row"),
    ],
)
def test_bad_rows_are_refused(no_space, settings, message):
    with pytest.raises(UserError, match=message):
        load_space(no_space, settings)


@pytest.mark.parametrize(
    ("space", "override", "names", "size"),
    [
        ("paper-gaze-ablation", "space.model.name=[swint-ge]", ["SwinT-GE"], 1),
        ("paper-gaze-people", "space.train.lr=[5e-4, 1e-3]", ["SwinT-GE", "Res-Swin-GE"], 4),
        ("paper-gaze-people", "space.train.lr=[1e-3]", [], 2),
        ("paper-tcam", "space.train.lr=[1e-4, 3e-4]", [], 2),
        ("paper-tcam-order", "model.tcam.order=parallel", ["In parallel"], 1),
    ],
)
def test_names_follow_the_space_and_add_nothing_to_it(space, override, names, size):
    proposer = Proposer(load_space(space, [override]))
    assert ([row.name for row in proposer.controls], proposer.limit) == (names, size)


def test_a_bundled_network_beside_a_users_own_goes_by_its_name():
    assert configuration_name(load_space("gaze").configuration({"model.network": None}).row()) == "network=res-swin-ge"


def test_only_one_models_seeds_on_one_dataset_share_a_cell():
    first = Result(row="A & B", column="data", model=1, data=1, origin="x", scores={0: 1.0}, unit="degrees")
    others = [{"scores": {1: 3.0}}, {"model": 2, "origin": "y"}, {"data": 2, "origin": "z"}]
    (table,) = results_table([first, *(replace(first, **own) for own in others)], "", {"Theirs": {"other": 5.0}})
    assert table.columns == ["model", "data", "data (z)", "other"]
    assert table.rows == [
        ["Theirs (published)", None, None, 5.0],
        ["A & B", MeanAndSd(2.0, 2**0.5), 1.0, None],
        ["A & B (y)", 1.0, None, None],
    ]
    assert r"A \& B & 2.00 $\pm$ 1.41 & 1.00 &" in as_latex(table)
    assert table_text.as_csv(table).splitlines()[::2] == [
        'model,data,"data, SD",data (z),other',
        f"A & B,2.0,{2**0.5},1.0,",
    ]


def test_two_models_from_one_source_never_share_a_row():
    first = Result(
        row="trained on X", column="D", model=1, data=1, origin="a", scores={0: 1.0}, unit="", trained_on="X"
    )
    (table,) = results_table([first, replace(first, column="E", data=2, model=2, origin="b")], "")
    assert table.rows == [["trained on X", 1.0, None], ["trained on X (b)", None, 1.0]]


def test_a_configuration_that_was_trained_otherwise_is_another_row(gaze_sweep, gaze_copy):
    winner = gaze_sweep[1].rows[gaze_sweep[1].table().ranking()[0]]
    fits = gaze_copy[0].fits
    for record in fits.records(fits.keys("records")).values():
        fits.end(record.replace(starting_weights="edited code"))
    results = [
        result for _, snapshot in (gaze_sweep, gaze_sweep, gaze_copy) for result in sweep_results(snapshot, [winner])
    ]
    (table,) = results_table(results, "")
    assert len(table.rows) == 3  # with the baseline


def test_a_folder_that_only_has_a_benchmarks_name_stays_out_of_the_published_column(named):
    state = StepState(name="a", kind="sweep", phase="finished", path=named[0].root.url)
    for published_as, columns in ((None, ["EYEDIAP (not as published)", "EYEDIAP"]), ("EYEDIAP", ["EYEDIAP"])):
        source = Source(state=state, data_name="EYEDIAP", published_as=published_as)
        assert table_section([source], {"Theirs": {"EYEDIAP": 4.0}}, plot=False)[0].columns[1:] == columns


def test_a_row_that_is_deleted_does_not_stay_as_the_base_values(no_space, gaze_store, tmp_path):
    settings = [f"data={gaze_store.path}", f"storage={tmp_path}", "model.size=debug", "model.image_size=32"]
    for rows, names in (
        (ROWS.replace("model.window_size: 1", ""), NAMES),
        ("rows=[{name: Plain, model.name: plain}]", ["Plain"]),
    ):
        with driver_of(load_space(no_space, [*settings, rows])) as driver:
            while fit := driver.next_fit():
                driver.fit_ended(driver.fits.end(fit.replace(status="finished", score=5.0)))
            assert [row.name for row in conclude(driver, "finished").rows] == names


def test_report_takes_any_number_of_sweeps_and_configurations(named, gaze_sweep, landmark_sweep, tmp_path, capsys):
    ours, other, out = named[0].root.url, gaze_sweep[0].root.url, tmp_path / "page.html"
    facetasks.write_report(f"{ours}:{NAMES[0]}", f"{ours}:plain", out=out)
    assert "B minus A" in capsys.readouterr().out
    page = Path(facetasks.write_report(f"{ours}:all", other, out=out)).read_text()
    assert page.count("Ours: 100% &amp; more") > 2 and 'id="paired"' in page and "could not be shown" not in page
    assert f"{facetasks.load_sweep(other).summary['best']['score']:.2f}" in capsys.readouterr().out
    diverged = next(cell.config for cell in gaze_sweep[1].cells if cell.status == "diverged")
    for wrong, message in (
        (f"{ours}:Plane", "no configuration Plane.*Plain"),
        (f"{other}:{diverged}", "lacks some folds"),
        (landmark_sweep[0].root.url, "different tasks"),
    ):
        with pytest.raises(UserError, match=message):
            facetasks.write_report(ours, wrong, out=out)


def test_a_sweep_is_an_optuna_study(gaze_sweep):
    sweep = facetasks.load_sweep(gaze_sweep[0].root.url)
    study, best = sweep.to_optuna(), sweep.summary["best"]
    assert (study.best_params, study.best_value) == (best["params"], pytest.approx(best["score"]))
    assert len(study.get_trials(states=[optuna.trial.TrialState.FAIL])) == 2 and len(study.trials) == 4


def test_a_sweep_is_evaluated_by_the_fits_that_have_not_seen_each_person(named, awkward_store, tmp_path):
    sweep = facetasks.load_sweep(named[0].root.url)
    own = sweep.results[sweep.results["config"] == sweep.summary["best"]["config"]]
    scored = facetasks.evaluate(sweep, awkward_store)
    assert scored["people"] == pytest.approx(own.groupby("fold")["score"].mean().to_dict(), abs=1e-4)
    assert (scored["fits"], scored["trained_on"], scored["samples"]) == (6, 0, 144)
    strangers = facetasks.prepare(drawn.write_gazehub(tmp_path / "raw", 1, 5, seed=3), tmp_path / "store", 32).path
    each = [facetasks.evaluate(named[0].fits.weights(key).url, strangers)["score"] for key in own["key"]]
    assert facetasks.evaluate(sweep, strangers)["score"] == pytest.approx(statistics.mean(each))
