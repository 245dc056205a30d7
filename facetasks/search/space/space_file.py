"""Read a search space's YAML and the command line's overrides, leaving every value as text."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from facetasks.data.ingest.text import read_text
from facetasks.errors import UserError, suggest

MAX_BYTES, MAX_VALUES, MAX_DEPTH = 2**18, 50_000, 12
_PACKAGE = Path(__file__).parents[2]
# The spaces lie at the top of a checkout, and inside the package in a wheel.
BUNDLED = next(path for path in (_PACKAGE / "search_spaces", _PACKAGE.parent / "search_spaces") if path.is_dir())


def find_space(name: str) -> Path:
    bundled = {path.stem: path for path in sorted(BUNDLED.glob("*.yaml"))}
    if Path(name).expanduser().is_file():
        return Path(name).expanduser()
    if name.lower() in bundled:
        return bundled[name.lower()]
    raise UserError(f"{name} is neither a file nor a bundled space. {suggest(name, bundled)}")


def read_space(path: Path) -> dict[str, Any]:
    content = parse_yaml(read_text(path, MAX_BYTES), str(path))
    if not isinstance(content, dict):
        raise UserError(f"{path} should hold settings, such as `task: gaze`.")
    return content


def parse_overrides(overrides: Iterable[str]) -> dict[str, Any]:
    values = {}
    for override in overrides:
        key, equals, text = (part.strip() for part in override.partition("="))
        if not equals or not key:
            raise UserError(f"{override} should be key=value, with no space around the =.")
        values[key.lower()] = parse_yaml(text, key) if text.startswith(("[", "{")) else text
    return values


def parse_yaml(text: str, source: str) -> Any:
    """Lists, mappings with lower-case keys, and strings. No tag is obeyed, and no key may repeat."""
    left = MAX_VALUES

    def convert(node: yaml.Node, depth: int) -> Any:
        nonlocal left
        left -= 1  # counts what aliases expand to
        if left < 0 or depth > MAX_DEPTH:
            raise RecursionError
        if isinstance(node, yaml.SequenceNode):
            return [convert(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.ScalarNode):
            return node.value
        mapping: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key, value = str(convert(key_node, depth + 1)).lower(), convert(value_node, depth + 1)
            if key in mapping:
                raise UserError(f"{source}:{key_node.start_mark.line + 1}: {key} is given twice.")
            if key == "<<" and isinstance(value, dict):
                merged = value
            else:
                mapping[key] = value
        return merged | mapping

    try:
        root = yaml.compose(text, yaml.BaseLoader)
        return None if root is None else convert(root, 0)
    except RecursionError:
        raise UserError(f"{source} expands past {MAX_VALUES} values or {MAX_DEPTH} levels.") from None
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{source}{line}: not valid YAML: {error.problem}.") from None
    except yaml.YAMLError as error:
        raise UserError(f"{source}: not valid YAML: {error}") from None
