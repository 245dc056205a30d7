"""What a reader sees of a report, in Chromium. `opened` fails on any request, and on any message in the console."""

import csv
import io
import re

import pytest

from facetasks.exhibits import Chart, Table
from facetasks.report.html.across.comparison import Side, comparison_page
from facetasks.report.html.across.overview import overview_page
from facetasks.report.html.sweep_page import sweep_page
from facetasks.report.html.table_text import written
from facetasks.report.summary import summarise
from facetasks.results.folder import SweepFolder
from tests.browser import chromium_page, opened, wake
from tests.report.support import AWKWARD, HOSTILE
from tests.simulated.reported import write_sweep

A4_TEXT_WIDTH = 688  # pixels, between the margins
SHOWN_HOSTILE = written(HOSTILE)
# The cells and charts whose right edge lies beyond the page's, or beyond that of a box that scrolls.
CUT_OFF = """() => [...document.querySelectorAll("td, th, .panels svg, .card")].filter((part) => {
  const edge = (part.closest(".sortable, .panels > div") ?? document.body).getBoundingClientRect().right;
  return part.getBoundingClientRect().right > Math.min(edge, innerWidth) + 1;
}).map((part) => part.textContent)"""


@pytest.fixture(scope="module")
def browser():
    with chromium_page() as page:
        yield page.context.browser


@pytest.fixture
def show(browser, tmp_path):
    def open_page(page, **options):
        (file := tmp_path / "report.html").write_bytes(page.html())
        return opened(browser, file, **options)

    return open_page


def column(tab, table, heading):
    at = [text.strip() for text in tab.locator(f"#{table} .sortable th").all_text_contents()].index(heading)
    return tab.locator(f"#{table} .sortable td:nth-child({at + 1})").all_text_contents()


def first_screen(tab):
    header = tab.locator("header")
    assert header.bounding_box()["height"] < tab.viewport_size["height"]
    return header.inner_text()


def assert_it_fits(tab):
    assert tab.evaluate(CUT_OFF) == []
    assert tab.evaluate("document.documentElement.scrollWidth") <= tab.viewport_size["width"]


def assert_it_prints_whole(tab, page):
    tab.set_viewport_size({"width": A4_TEXT_WIDTH, "height": 900})
    tab.emulate_media(media="print")
    assert_it_fits(tab)
    for table in (exhibit for exhibit in page.exhibits if isinstance(exhibit, Table)):
        printed = tab.locator(f"#{table.name} th:visible").all_text_contents()
        assert set(table.columns) == set(printed)
    assert tab.locator(".chart img:visible").count() == sum(isinstance(own, Chart) for own in page.exhibits)
    assert tab.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"


def test_a_gaze_report_answers_on_its_first_screen_and_its_names_stay_text(show, gaze_sweep, gaze_page):
    summary = summarise(gaze_sweep[1])
    with show(gaze_page) as tab:
        text = first_screen(tab)
        for said in ("4 configurations of res-swin-ge", "window_size (1, 2)", "lower is better", "A fit is one"):
            assert said in text
        assert f"It scores {summary['best']['score']:.2f}" in text and summary["next"] in text
        assert f"the same answer for every image, and scores {summary['best']['baseline']:.2f}" in text
        assert f"window_size={summary['rivals'][0]['params']['model.window_size']} lr=0.003" in text
        wake(tab)
        assert_it_fits(tab)
        assert set(AWKWARD) < set(tab.locator("#per-person .sortable th").all_text_contents())
        assert tab.locator("b").count() == 0
        assert all(tab.evaluate("[...document.images].map((image) => image.naturalWidth)"))
        for name, label in (("per-person.csv", "CSV"), ("learning-curves.svg", "SVG")):
            with tab.expect_download() as download:
                tab.locator(f"#{name.partition('.')[0]}").get_by_role("link", name=label).click()
            assert download.value.suggested_filename == name
            assert download.value.path().read_bytes() == dict(gaze_page.files())[name]


@pytest.mark.slow
def test_a_landmark_report_reads_on_a_phone_in_the_dark_and_prints_on_white(show, landmark_page):
    with show(landmark_page, width=390, dark=True) as tab:
        wake(tab)
        assert_it_fits(tab)
        assert "with the test faces held out and one of 2 seeds" in tab.locator("header").inner_text()
        label = tab.locator("#ced svg text").first
        ink, paper = (
            max(map(int, re.findall(r"\d+", colour)))
            for colour in label.evaluate(
                "own => [getComputedStyle(own).color, getComputedStyle(document.body).backgroundColor]"
            )
        )
        assert label.get_attribute("fill") == "currentColor" and paper < 50 and ink > 200
        assert label.bounding_box()["height"] >= 12
        assert_it_prints_whole(tab, landmark_page)


@pytest.mark.slow
def test_tables_sort_and_filter_and_charts_give_their_values(show, seeds_page):
    with show(seeds_page) as tab:
        wake(tab, "#leaderboard")
        for heading in ("score", "lr"):  # with marks; with exponents, and empty cells
            for is_descending in (False, True):
                tab.locator("#leaderboard .sortable th").get_by_text(heading, exact=True).click()
                tab.locator(f"#leaderboard th[aria-sort={'descending' if is_descending else 'ascending'}]").wait_for()
                cells = column(tab, "leaderboard", heading)
                numbers = [float(cell.strip("~!")) for cell in cells if cell]
                assert len(set(numbers)) > 2 and numbers == sorted(numbers, reverse=is_descending)
                assert all(cells[: len(numbers)])
        tab.locator("#leaderboard input").fill("collapsed")
        tab.locator("#leaderboard").get_by_text("of 6").wait_for()
        assert column(tab, "leaderboard", "row") == [SHOWN_HOSTILE]

        wake(tab, "#paired-intervals")
        data = next(csv.DictReader(io.StringIO(dict(seeds_page.files())["paired-intervals.csv"].decode())))
        tab.locator("#paired-intervals .mark-symbol.role-mark path").first.hover()
        tooltip = " ".join(tab.locator("#vg-tooltip-element.visible").inner_text().split())
        assert f"{SHOWN_HOSTILE} (collapsed)" in tooltip and f"{float(data['difference']):.4g}" in tooltip
        wake(tab)
        assert tab.locator("img[src=x]").count() == 0
        assert re.fullmatch(
            r"\d\.\d\d ± \d\.\d\d!",
            column(tab, "results", "store")[column(tab, "results", "model").index(SHOWN_HOSTILE)],
        )


@pytest.mark.slow
def test_with_scripts_off_thirty_columns_fit_a_phone_and_a_sheet_of_paper(show, seeds_page):
    with show(seeds_page, width=390, scripts=False) as tab:
        assert_it_fits(tab)
        assert tab.locator(".is-live").count() == 0
        assert tab.locator("#heat-map .sortable tr").nth(1).locator("td.number:visible").count() == 1 + 30
        assert all(tab.evaluate("[...document.images].map((image) => image.clientWidth >= image.naturalWidth * 0.8)"))
        assert_it_prints_whole(tab, seeds_page)


@pytest.mark.slow
def test_a_running_sweep_says_so_and_names_no_winner(show, seeds_sweep):
    folder, snapshot = seeds_sweep
    last = snapshot.columns[-1]
    cells = [c.replace(status="running", score=None) if (c.fold, c.seed) == last else c for c in snapshot.cells]
    with show(sweep_page(folder, snapshot.replace(phase="running", cells=cells), with_faces=False)) as tab:
        text = first_screen(tab)
        assert "is still running, so these results are partial" in text and "no winner yet" in text
        assert f"facetasks status {snapshot.path}" in text
        scores = column(tab, "leaderboard", "score")
        assert all(score.startswith("~") for score in scores) and sum(score.endswith("!") for score in scores) == 1
        assert "running" in column(tab, "heat-map", "/".join(map(str, last)))


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", ["", "allow-scripts"])
def test_it_reads_in_a_sandboxed_frame_as_in_mlflows_preview(browser, gaze_page, tmp_path, sandbox):
    (tmp_path / "report.html").write_bytes(gaze_page.html())
    (tmp_path / "outer.html").write_text(
        f'<iframe sandbox="{sandbox}" src="report.html" width=900 height=700></iframe>'
    )
    with browser.new_page() as tab:
        tab.goto((tmp_path / "outer.html").as_uri())
        frame = tab.frame_locator("iframe")
        if sandbox:
            wake(frame, "#leaderboard, #learning-curves")
        assert "winner" in frame.locator("#leaderboard").inner_text()
        assert frame.locator("#learning-curves :is(img, svg):visible").count() == (2 if sandbox else 1)


@pytest.mark.slow
def test_comparisons_mark_a_collapsed_side(show, seeds_sweep):
    folder, snapshot = seeds_sweep
    sides = [Side(folder, snapshot, snapshot.rows[index]) for index in snapshot.table().ranking()[:3]]
    for page, chart in ((comparison_page(*sides[:2]), "differences"), (overview_page(sides), "results-chart")):
        with show(page, width=390) as tab:
            wake(tab)
            assert_it_fits(tab)
            assert page.missing == [] and "lower is better" in tab.locator("header").inner_text()
            assert "ignores the image" in tab.locator("header").inner_text()
            assert re.search("collapsed|not reliable", tab.locator(f"#{chart} .panels").inner_text())


@pytest.mark.slow
def test_two_hundred_configurations_stay_small_and_usable(show, tmp_path):
    setup, snapshot = write_sweep(tmp_path, 200, 15, 100)
    page = sweep_page(SweepFolder.of(setup.run), snapshot, with_faces=False)
    assert page.missing == [] and len(page.html()) < 10e6
    with show(page) as tab:
        assert "200 configurations" in first_screen(tab)
        wake(tab)
        assert len(column(tab, "leaderboard", "config")) == 200
        assert tab.locator("#parameter-effects .mark-symbol.role-mark path").count() == 3 * 200
        tab.locator("#leaderboard input").fill(snapshot.rows[150].id)
        tab.locator("#leaderboard").get_by_text("of 200").wait_for()
        assert column(tab, "leaderboard", "config") == [snapshot.rows[150].id]
        tab.set_viewport_size({"width": 390, "height": 900})
        tab.wait_for_function(
            "() => [...document.querySelectorAll('.panels svg')].every((own) => own.clientWidth < 390)"
        )
        assert_it_fits(tab)
        assert_it_prints_whole(tab, page)
