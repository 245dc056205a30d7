"""The tutorial's script and space, as they are printed."""

import re
from pathlib import Path

from tests.commands import ROOT
from tests.test_manual import examples
from tests.tracking.support import made_up


def test_its_script_draws_a_dataset_that_its_space_can_search(command):
    text = (ROOT / "docs/tutorial.md").read_text()
    exec(examples("tutorial.md", "python")[0], {})
    assert Path("faces/labels.csv").read_text().splitlines()[1] in text
    assert "800 faces of 4 people" in command(*re.search(r"facetasks (prepare .+)", text)[1].split())
    Path("rates.yaml").write_text(examples("tutorial.md", "yaml")[0])
    _, snapshot = made_up("rates.yaml")
    assert (len(snapshot.rows), len(snapshot.columns)) == (3, 4)
    assert all((ROOT / "docs" / target).exists() for target in re.findall(r"\]\(([^)#]+)", text))
