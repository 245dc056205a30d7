import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from facetasks.errors import UserError
from facetasks.search.race.replay import replay_file, run_race
from tests.simulated.score_tables import simulate


def write(path, rows, header="config,fold,score"):
    path.write_text("\n".join([header, *rows]))
    return path


def test_the_order_of_the_rows_changes_nothing(tmp_path):
    rng = np.random.default_rng(0)
    scores = simulate("mpii", rng).table.scores
    rows = [f"c{row},p{column},{score}" for (row, column), score in np.ndenumerate(scores)]
    result = replay_file(write(tmp_path / "t.csv", rows))
    assert result == replay_file(write(tmp_path / "t.csv", rng.permutation(rows)))
    assert result.fits < result.cells == 105
    assert result.score == pytest.approx(scores[int(result.winner[1:])].mean())
    assert {result.winner, *result.rivals} == {f"c{row}" for row in range(7)}


@pytest.mark.parametrize("slots", [1, 8])
def test_cells_that_were_not_paid_for_change_nothing(slots):
    finished = simulate("wide", np.random.default_rng(1)).table
    raced, fits = run_race(finished, slots)
    again, _ = run_race(replace(finished, scores=np.where(raced.unstarted, 0.001, finished.scores)), slots)
    assert fits == (~raced.unstarted).sum()
    np.testing.assert_array_equal(again.scores, raced.scores)


def test_a_failed_fit_is_paid_for_and_puts_its_row_out(tmp_path):
    rows = [f"slow,p{fold},finished,5" for fold in range(4)] + ["fast,p0,failed,"]
    rows += [f"fast,p{fold},finished,1" for fold in range(1, 4)]
    result = replay_file(write(tmp_path / "t.csv", rows, "config,fold,status,score"))
    assert (result.winner, result.score, result.rivals) == ("slow", 5, {})
    assert result.fits > 4


def test_no_winner_when_every_row_is_out(tmp_path):
    result = replay_file(write(tmp_path / "t.csv", ["a,p0,diverged,"], "config,fold,status,score"))
    assert (result.winner, result.score, result.fits) == (None, None, 1)


def test_a_hopeless_control_gets_every_fold(tmp_path):
    rows = [
        f"{name},p{fold},{score},{name == 'control'}"
        for name, score in [("good", 1), ("bad", 9), ("control", 9)]
        for fold in range(8)
    ]
    rivals = replay_file(write(tmp_path / "t.csv", rows, "config,fold,score,control")).rivals
    assert (rivals["control"].shared, rivals["bad"].shared) == (8, 3)


def test_refuses_zero_slots(tmp_path):
    with pytest.raises(UserError, match="at least 1, not 0"):
        replay_file(write(tmp_path / "t.csv", ["a,p0,1"]), slots=0)


def test_imports_no_training_library():
    code = "import sys, facetasks.search.race.replay; print({'torch', 'ray', 'mlflow', 'optuna'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
