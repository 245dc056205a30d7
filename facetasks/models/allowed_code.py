"""Which of a user's classes a MODEL or a stored sweep may import.

Such files come from anywhere, and to import a module is to run it. So they may name only code that this user has
named before, and that still lies in the same file, or code that the user allows now.
"""

import importlib.util
import os
import sys
from collections.abc import Iterable, Mapping
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from facetasks.errors import UserError
from facetasks.models.own_code import is_import_path, split_import_path
from facetasks.storage.cache import is_remembered, remember

VARIABLE = "FACETASKS_ALLOW_CODE"
CODE_KEYS = ("task", "model.network")
Allowed = str | Iterable[str]  # import paths; a string may hold several, with commas between


def code_in(settings: Mapping[str, Any]) -> list[str]:
    """The import paths among a recipe's flat settings."""
    return [str(settings[key]) for key in CODE_KEYS if is_import_path(settings.get(key))]


def note_named(paths: Iterable[str]) -> None:
    """Call this for what the user has written or typed, and never for what was read from a MODEL or a sweep."""
    for path in filter(is_import_path, paths):
        if file := _file_of(path):
            remember("named-code", path, file)


def require_allowed(paths: Iterable[str], source: object, allowed: Allowed = ()) -> None:
    """Imports nothing. `source` is the MODEL or sweep that names the code."""
    given = [allowed] if isinstance(allowed, str) else list(allowed)
    now = {name.strip() for name in ",".join([*given, os.environ.get(VARIABLE, "")]).split(",")}
    files = {path: _file_of(path) for path in paths if path not in now}
    refused = {path: file for path, file in files.items() if not is_remembered("named-code", path, file)}
    if refused:
        names = ",".join(refused)
        places = " and ".join(f"{path} ({file or 'which is not found from here'})" for path, file in refused.items())
        raise UserError(
            f"{source} would run code that you have not named on this machine: {places}. If you trust it, set "
            f"{VARIABLE}={names}. Or add --allow-code {names} to predict, evaluate or export, "
            f'or allow_code="{names}" to load_model.'
        )


def _file_of(path: str) -> str | None:
    """The file that `load_class` would run, found without importing it or the packages that it lies in."""
    name, _ = split_import_path(path)
    if module := sys.modules.get(name):
        file = getattr(module, "__file__", None)
        return str(Path(file).resolve()) if file else name  # a notebook has no file
    top, *inner = name.split(".")
    importlib.invalidate_caches()
    sys.path.append(str(Path.cwd()))  # only for now: libraries try optional imports, which it could answer
    try:
        spec = importlib.util.find_spec(top)
        for part in inner:
            spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or []))
    except ValueError:  # `top` is a module that was not imported from anywhere
        return None
    finally:
        sys.path.pop()
    return str(Path(spec.origin).resolve()) if spec and spec.has_location and spec.origin else None
