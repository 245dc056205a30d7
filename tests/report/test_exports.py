"""What is taken out of a report: LaTeX, CSV, Markdown and vector figures, each with its marks."""

import csv
import io
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

from facetasks.exhibits import Chart, Gallery, Marked, MeanAndSd, Table
from facetasks.report.html.latex import as_latex
from facetasks.report.html.sweep_page import sweep_page
from facetasks.report.html.table_text import as_csv, blocks, width, written
from tests.report.support import AWKWARD, HOSTILE

SVG_TEXT = "{http://www.w3.org/2000/svg}text"


def compiled(folder, tables, options="", around="{}"):
    """pdfLaTeX's log."""
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    for number, table in enumerate(tables):
        (folder / f"{number}.tex").write_text(table)
    body = "\n".join(around.replace("{}", rf"\input{{{number}}}") for number in range(len(tables)))
    start = rf"\documentclass[{options}]{{article}}\usepackage{{graphicx}}\begin{{document}}"
    (folder / "paper.tex").write_text(f"{start}\n{body}\n\\end{{document}}")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper"]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout[-2000:]
    return (folder / "paper.log").read_text(errors="replace")


def texts(page, suffix):
    return {name: content.decode() for name, content in page.files() if name.endswith(suffix)}


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.mark.parametrize("options", ["", "twocolumn"])
def test_every_table_compiles_with_nothing_overfull(gaze_page, landmark_page, seeds_page, tmp_path, options):
    tables = [table for page in (gaze_page, landmark_page, seeds_page) for table in texts(page, ".tex").values()]
    names = [HOSTILE, "W" * 90, "张伟" * 30, "/a/long/path" * 20, "Zoë Ørsted-Çelik 😀", "[1] * !` --", *AWKWARD]
    rows = [[name, -1.5, Marked(MeanAndSd(1, 2), "x"), *np.arange(45.0).tolist()] for name in names * 25]
    large = Table(name="large", title=HOSTILE, note=" ".join(names), columns=[*names, *["p"] * 39], rows=rows)
    assert len(tables) > 20
    assert re.findall(".*Overfull.*", compiled(tmp_path, [*tables, as_latex(large)], options)) == []


def test_a_papers_table_fits_in_a_float_with_its_unit_and_every_person(seeds_page, tmp_path):
    tables = texts(seeds_page, ".tex")
    float_of = r"\begin{table}\caption{Ours}{}\end{table}"
    log = compiled(tmp_path, [tables["per-person.tex"], tables["results.tex"]], around=float_of)
    assert "Overfull" not in log and "Float too large" not in log
    assert "in degrees" in tables["per-person.tex"] and "angular error in degrees" in tables["results.tex"]
    assert re.findall(r"\bp\d\d\b", tables["per-person.tex"]) == [f"p{person:02}" for person in range(15)]


def test_blocks_hold_every_column_once_beside_the_first():
    table = Table(name="", title="", columns=["model", *"abcdefg"], rows=[["ours", *[10.0] * 7]])
    assert blocks(table, round(width(table))) == [list(range(8))]
    assert blocks(table, 46) == [[0, 1, 2, 3, 4], [0, 5, 6, 7]]
    assert blocks(table, 1) == [[0, column] for column in range(1, 8)]


def test_a_mark_takes_its_own_column_in_csv():
    rows = [["a", Marked(MeanAndSd(1.5, 0.5), "collapsed")], ["b", 2.0]]
    text = as_csv(Table(name="", title="", columns=["model", "x"], rows=rows))
    assert text.splitlines() == ['model,x,"x, SD","x, caution"', "a,1.5,0.5,collapsed", "b,2.0,,"]


def test_a_collapsed_or_partial_configuration_is_marked_wherever_its_score_is(seeds_page):
    files, marks = texts(seeds_page, ".csv"), {written(HOSTILE)[1:20]: "collapsed", "Partial": "estimated|3 of 30 fits"}
    seen = {name: set() for name in marks}
    for file, text in files.items():
        for line in text.splitlines():
            for name in (name for name in marks if name in line):
                seen[name].add(file.removesuffix(".csv"))
                assert re.search(marks[name], line) or (name, file) == ("Partial", "heat-map.csv"), (file, line)
    collapsed, partial = seen.values()
    assert collapsed >= {"results", "leaderboard", "heat-map", "per-person", "learning-curves", "paired-intervals"}
    assert partial >= {"leaderboard", "paired-intervals", "parameter-effects"}
    assert "complete" not in [row["state"] for row in rows_of(files["leaderboard.csv"]) if row["score, caution"]]
    for suffix in (".tex", ".md"):
        tables = texts(seeds_page, suffix)
        for name in ("results", "leaderboard", "heat-map"):
            assert re.search(r"\d!", tables[name + suffix]) and "ignores the image" in tables[name + suffix]
    assert r"$\sim$" in texts(seeds_page, ".tex")["leaderboard.tex"]


def test_the_tables_of_an_unfinished_sweep_say_so(gaze_sweep):
    folder, snapshot = gaze_sweep
    page = sweep_page(folder, snapshot.replace(phase="interrupted"), with_faces=False)
    tables = texts(page, (".tex", ".md"))
    assert tables and all("was interrupted, so these results are partial" in text for text in tables.values())


def test_every_figure_is_a_vector_file_with_its_data_and_names_stay_text(seeds_page, gaze_page):
    files = dict(seeds_page.files())
    charts = [exhibit for exhibit in seeds_page.exhibits if isinstance(exhibit, Chart)]
    assert len(charts) == 6
    for chart in charts:
        assert b"<image" not in files[f"{chart.name}.svg"] and files[f"{chart.name}.pdf"].startswith(b"%PDF")
        assert files[f"{chart.name}.png"].startswith(b"\x89PNG")
        assert len(rows_of(files[f"{chart.name}.csv"].decode())) == len(chart.data) > 0
    labels = [" ".join(own.itertext()) for own in ElementTree.fromstring(files["learning-curves.svg"]).iter(SVG_TEXT)]
    assert f"{written(HOSTILE)} (collapsed)" in map(written, labels)
    assert f"'{HOSTILE} (collapsed)" in [row["configuration"] for row in rows_of(files["learning-curves.csv"].decode())]
    gallery = next(exhibit for exhibit in gaze_page.exhibits if isinstance(exhibit, Gallery))
    svg, data = (file.content for file in gaze_page.downloads[gallery.name])
    samples = [tile.sample for tiles in gallery.rows.values() for tile in tiles]
    assert set(samples) <= {own.text for own in ElementTree.fromstring(svg).iter(SVG_TEXT)}
    assert [row["sample"].lstrip("'") for row in rows_of(data.decode())] == samples
