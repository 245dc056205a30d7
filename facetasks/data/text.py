"""Text files that users bring."""

import math
from pathlib import Path

from facetasks.errors import UserError

MAX_LABEL_FILE_BYTES = 512 * 2**20


def read_text(path: Path, max_bytes: int) -> str:
    try:
        if path.stat().st_size > max_bytes:
            raise UserError(f"{path} is larger than the limit of {max_bytes / 2**20:g} MiB.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, with their numbers."""
    lines = read_text(path, MAX_LABEL_FILE_BYTES).split("\n")
    return [(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip()]


def numbers(words: list[str], count: int, what: str) -> list[float]:
    """Exactly `count` finite numbers, or a ValueError that says what was there."""
    try:
        values = [float(word) for word in words]
    except ValueError:
        values = []
    if len(values) != count or not all(map(math.isfinite, values)):
        raise ValueError(f"{what} should be {count} finite numbers, not {' '.join(words)[:80]!r}")
    return values
