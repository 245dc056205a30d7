import numpy as np
import pytest

from facetasks.errors import UserError
from facetasks.search.race import score_file
from facetasks.search.race.score_file import read_score_file

PLAIN = "config,fold,score\na,p1,1.5\na,p2,2.25\nb,p1,3\nb,p2,0\n"
SWEEP = "config,fold,seed,status,score,control\na,p1,0,finished,1,true\na,p2,0,collapsed,9,true\n"


@pytest.fixture
def read(tmp_path):
    def read_content(content):
        path = tmp_path / "scores.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_score_file(path)

    return read_content


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", ";"),
        PLAIN.replace(",", ";").replace(".", ","),
        PLAIN.replace("1.5", '"1,5"').replace("2.25", '"2,25"'),
        PLAIN.replace(",", " , "),
        PLAIN.replace("config,fold,score", "Config,FOLD,Score"),
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("\n", ",\n,,\n\n"),
        "Window sizes; a pilot, in degrees\n\n" + PLAIN,
        PLAIN.replace("b,p1", "config,fold,score\nb,p1"),
        "score,note,fold,config\n0,,p2,b\n3,x,p1,b\n225e-2,,p2,a\n1.5,,p1,a",
    ],
)
def test_reads_a_table_however_it_was_saved(read, text):
    configs, table = read(text)
    assert configs == ["a", "b"]
    assert dict(zip(table.columns, table.scores.T.tolist(), strict=True)) == {
        ("p1", 0): [1.5, 3.0],
        ("p2", 0): [2.25, 0.0],
    }


@pytest.mark.parametrize("ending", ["failed,", "diverged,nan", "Stopped,0.5"])
def test_an_unfinished_fit_has_no_score_and_excuses_missing_cells(read, ending):
    _, table = read(f"{SWEEP}b,p1,0,{ending},FALSE\n")
    assert table.scores[0].sum() == 10
    assert np.isnan(table.scores[1]).all()
    assert (table.out.tolist(), table.controls.tolist()) == ([False, True], [True, False])


def test_seeds_are_columns_in_numeric_order(read):
    _, table = read("config,fold,seed,score\na,test,10,1\na,test,9.0,2\n")
    assert (table.columns, table.scores.tolist()) == ([("test", 9), ("test", 10)], [[2, 1]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLAIN.replace("b,p2,0\n", ""), r"config b on fold p2 is missing.*row 4"),
        (PLAIN + "a,p1,1.5\n", r"row 6: config a on fold p1 repeats row 2"),
        *[(PLAIN.replace("2.25", bad), rf"row 3: .*'{bad}'") for bad in ("x", "nan", "inf", "1e999", "-1", "1_0")],
        (PLAIN.replace("2.25", ""), "row 3: .* is empty"),
        (PLAIN.replace("a,p2", ",p2"), "row 3: config is empty"),
        (PLAIN.replace("2.25", "2,25"), "row 3: more cells than the header"),
        (PLAIN.replace(",", ";").replace("1.5", "1,5"), "row 3: .*has a point"),
        ("config;fold;score\na;p1;950\nb;p1;1.020\n", "row 3: .*thousands"),
        ('config,fold,score\na,p1,"1,020"\n', "row 2: .*thousands"),
        (SWEEP.replace("collapsed", "colapsed"), "row 3: .*Did you mean collapsed"),
        (SWEEP.replace("p2,0", "p2,0.5"), "row 3: seed '0.5'"),
        (SWEEP.replace("9,true", "9,maybe"), "row 3: control 'maybe'"),
        ("config,fold,score,Score\na,p1,1,2\n", "row 1: the column score appears 2 times"),
        ("config,person,score\na,p1,1\n", "no header row.*config,person,score"),
        ("config,fold,score\n", "no rows"),
        ("", "is empty"),
        (PLAIN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_input_names_the_file_and_the_row(read, content, message):
    with pytest.raises(UserError, match=rf"(?s)scores\.csv.*{message}"):
        read(content)


@pytest.mark.parametrize(("limit", "size"), [("MAX_BYTES", len(PLAIN)), ("MAX_CONFIGS", 2), ("MAX_COLUMNS", 2)])
def test_refuses_a_table_just_past_a_limit(read, monkeypatch, limit, size):
    monkeypatch.setattr(score_file, limit, size)
    read(PLAIN)
    monkeypatch.setattr(score_file, limit, size - 1)
    with pytest.raises(UserError, match="limit"):
        read(PLAIN)


def test_a_missing_file_is_a_user_error(tmp_path):
    with pytest.raises(UserError, match=r"Cannot read .*absent\.csv"):
        read_score_file(tmp_path / "absent.csv")
