"""The package as others install it. These fetch a build backend, so `make test-slow` runs them."""

import site
import subprocess
import sys

import pytest

from tests.commands import ROOT, facetasks, read_json

pytestmark = pytest.mark.slow


def install(source, folder):
    """A new environment that borrows this one's libraries, but not its facetasks."""
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", "--no-deps", source], check=True)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(site.getsitepackages()[0])  # a folder named so is not searched for .pth
    where = [folder / "bin/python", "-c", "import facetasks; print(facetasks.__file__)"]
    assert subprocess.check_output(where, cwd=folder, text=True).startswith(str(folder))
    return [folder / "bin/facetasks"]


def test_a_wheel_runs_the_whole_demo_outside_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", tmp_path, ROOT], check=True)
    program = install(next(tmp_path.glob("*.whl")), tmp_path / "environment")
    assert "synthetic" in facetasks("sweep", "demo", cwd=tmp_path, program=program).stdout
    best = read_json(tmp_path / "runs/demo/summary.json")["best"]
    assert best["score"] < best["baseline"] / 2
    assert "Trained 0 fits" in facetasks("sweep", "demo", cwd=tmp_path, program=program).stdout


@pytest.mark.long
def test_an_install_from_git_runs_the_demo(tmp_path):
    program = install(f"git+{ROOT.as_uri()}", tmp_path / "environment")
    facetasks("sweep", "demo", "search.folds=p1", "search.max_configs=1", cwd=tmp_path, program=program)
    assert read_json(tmp_path / "runs/demo/summary.json")["fits"]["finished"] == 1
