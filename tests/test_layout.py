"""The package stays small enough at every level to be taken in at a glance, and says what its parts are for."""

import ast
import subprocess
import sys
from collections import Counter

from tests.commands import ROOT

MOST_LOOSE_MODULES, MOST_FILES_IN_A_FOLDER = 8, 12


def modules():
    return {path.relative_to(ROOT): ast.parse(path.read_text()) for path in sorted(ROOT.glob("facetasks/**/*.py"))}


def test_few_modules_lie_outside_a_package():
    loose = [path.name for path in ROOT.glob("facetasks/*.py") if not path.name.startswith("__")]
    assert 0 < len(loose) <= MOST_LOOSE_MODULES, loose


def test_no_folder_is_crowded():
    files = Counter(str(path.parent) for path in modules() if path.name != "__init__.py")
    assert {folder: count for folder, count in files.items() if count > MOST_FILES_IN_A_FOLDER} == {}


def test_every_file_begins_with_a_docstring():
    assert [str(path) for path, module in modules().items() if not ast.get_docstring(module)] == []


def test_every_public_class_has_a_docstring():
    lacking = [
        f"{path}: {node.name}"
        for path, module in modules().items()
        for node in module.body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_") and not ast.get_docstring(node)
    ]
    assert not lacking, "\n".join(lacking)


def test_every_benchmark_can_still_be_imported():
    """No test runs them whole. The race's competitors need libraries of their own, and import them late."""
    files = (path.relative_to(ROOT).with_suffix("") for path in ROOT.glob("benchmarks/**/*.py"))
    imports = "; ".join(f"import {'.'.join(file.parts)}" for file in files)
    subprocess.run([sys.executable, "-c", imports], cwd=ROOT, check=True, timeout=300)
