"""`list`, `clean`, `show` and shell completion."""

import json
import shutil

import pytest

from facetasks.search.space.space import load_space
from tests.simulated.driving import driver_of
from tests.simulated.made_up import SMALL, run, scores, sweep, trained


def test_list_has_each_version_with_its_own_answer(command, tmp_path):
    sweeps = [sweep(tmp_path / "runs", *SMALL, f"train.epochs={epochs}") for epochs in (2, 4)]
    (tmp_path / "runs/mine").mkdir()
    found = {entry["version"]: entry for entry in map(json.loads, command("list", "--json").splitlines())}
    assert {version: (entry["path"], entry["latest"], entry["fits"]) for version, entry in found.items()} == {
        1: (f"{tmp_path}/runs/demo/versions/1", False, 12),
        2: (f"{tmp_path}/runs/demo", True, 12),
    }
    assert [found[made.version]["score"] for made in sweeps] == pytest.approx([min(scores(s).values()) for s in sweeps])
    assert "runs/demo/versions/1  finished  1.83" in command("list")


def test_clean_removes_only_with_yes(command, tmp_path, monkeypatch):
    monkeypatch.setenv("FACETASKS_CACHE", str(tmp_path / "cache"))
    sweep(tmp_path / "runs", *SMALL)
    shutil.rmtree(tmp_path / "runs/demo")
    assert "fits that no sweep uses" in command("clean") and len(list(tmp_path.glob("runs/_fits/records/*"))) == 12
    assert "Removed" in command("clean", "--yes") and not list(tmp_path.glob("runs/_fits/records/*"))
    assert command("clean").splitlines()[:-1] == ["There is nothing to remove."]


def test_what_show_prints_is_a_space_that_asks_the_same_question(command, tmp_path):
    first = sweep(tmp_path / "runs", *SMALL, "train.epochs=9")
    (tmp_path / "copy.yaml").write_text(command("show", "runs/demo"))
    with driver_of(load_space("copy.yaml", [])) as driver:
        again = run(driver)
    assert (trained(again), scores(again)) == (0, scores(first))


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("swe", "sweep"),
        ("sweep dem", "demo"),
        ("sweep demo train.epoc", "train.epochs="),
        ("status ", "runs/demo"),
        ("train runs/demo --config ", "{config}"),
    ],
)
def test_the_shell_completes(typed, offered, tmp_path, monkeypatch, command):
    config = sweep(tmp_path / "runs", *SMALL).rows[0].id
    asked = {"_FACETASKS_COMPLETE": "complete_bash", "COMP_WORDS": f"facetasks {typed}"}
    for name, value in (asked | {"COMP_CWORD": str(typed.count(" ") + 1)}).items():
        monkeypatch.setenv(name, value)
    assert offered.format(config=config) in command().splitlines()
