"""A user's own task or network, named as `module:Class`."""

import ast
import importlib
import importlib.util
import re
import sys
import sysconfig
from functools import cache
from pathlib import Path
from types import ModuleType

from facetasks.errors import UserError
from facetasks.versioning import digest, file_digest

_NOT_OWN = [Path(__file__).parents[1], *(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib"))]


def is_import_path(name: object) -> bool:
    return ":" in str(name)


def split_import_path(path: str) -> tuple[str, str]:
    if not re.fullmatch(r"\w+(\.\w+)*:\w+", path):
        raise UserError(f"{path} should be module:Class, such as my_models:SmallNet.")
    module_name, _, name = path.partition(":")
    return module_name, name


def load_class(path: str) -> type:
    """The module may be installed, or lie in the current folder. A path from a file needs `require_allowed` first."""
    module_name, name = split_import_path(path)
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        found = getattr(importlib.import_module(module_name), name, None)
    except Exception as error:  # whatever the user's module raises
        raise UserError(f"Cannot import {module_name}: {type(error).__name__}: {error}") from error
    if not isinstance(found, type):
        raise UserError(f"{module_name} has no class {name}.")
    return found


@cache  # as the module is: a process goes on running the source that it first imported
def source_identity(path: str) -> str:
    """A hash of the class's module, and of the user's other modules that it imports at its top, directly or not."""
    load_class(path)
    first = sys.modules[path.partition(":")[0]]
    package = first.__name__.partition(".")[0]
    found: dict[str, str] = {}

    def visit(module: ModuleType | None) -> None:
        file = getattr(module, "__file__", None)
        if module is None or module.__name__ in found or not file or not Path(file).is_file():
            return
        if module.__name__.partition(".")[0] != package and any(map(Path(file).is_relative_to, _NOT_OWN)):
            return
        found[module.__name__] = file_digest(Path(file))
        for name in _imported_names(module, Path(file)):
            visit(sys.modules.get(name))

    visit(first)
    return digest(found)


def _imported_names(module: ModuleType, file: Path) -> list[str]:
    """From the source, since a constant that was imported does not say where from."""
    names = []
    for node in ast.walk(ast.parse(file.read_bytes() if file.suffix == ".py" else b"")):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parent = importlib.util.resolve_name("." * node.level + (node.module or ""), module.__package__)
            names += [parent, *(f"{parent}.{alias.name}" for alias in node.names)]
    return names
