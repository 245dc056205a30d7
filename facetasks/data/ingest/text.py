"""Text files that users bring."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import yaml

from facetasks.errors import UserError

MAX_LABEL_FILE_BYTES = 2**30
MAX_YAML_BYTES, MAX_NESTING = 2**16, 8
MAX_NUMBER = 1e15  # products must stay finite


def require_small_enough(path: Path, max_bytes: int = MAX_LABEL_FILE_BYTES) -> None:
    if path.stat().st_size > max_bytes:
        raise UserError(f"{path} is larger than the limit of {max_bytes / 2**20:g} MiB.")


@contextmanager
def open_text(path: Path, max_bytes: int = MAX_LABEL_FILE_BYTES) -> Iterator[TextIO]:
    try:
        require_small_enough(path, max_bytes)
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


def read_text(path: Path, max_bytes: int = MAX_LABEL_FILE_BYTES) -> str:
    with open_text(path, max_bytes) as file:
        return file.read()


def parse_yaml(text: str, path: Path) -> object:
    """Every value stays text: the reader decides what it means."""
    depth = 0
    try:
        for event in yaml.parse(text, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if isinstance(event, yaml.AliasEvent) or depth > MAX_NESTING:  # either could expand without bound
                raise UserError(f"{path} may have no aliases, and no deep nesting.")
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not YAML: {error}") from None


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their numbers."""
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if text := line.strip().lstrip("\ufeff"):  # files joined end to end keep their BOMs
                yield number, text


def numbers(words: Sequence[object], count: int, what: str) -> list[float]:
    """Exactly `count` finite numbers, or a ValueError that says what was there."""
    if len(words) != count:
        raise ValueError(f"{what} should be {count} numbers, not {len(words)}: {' '.join(map(str, words))[:80]!r}")
    values = []
    for word in words:
        try:
            value = float(word)  # type: ignore[arg-type]
        except (ValueError, TypeError, OverflowError):
            value = math.nan
        if not abs(value) < MAX_NUMBER:
            raise ValueError(f"{what} holds {str(word)[:40]!r}, which is not a number under {MAX_NUMBER:g}")
        values.append(value)
    return values
