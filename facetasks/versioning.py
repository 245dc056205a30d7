"""Identity and versions of what facetasks writes."""

import hashlib
import json
import subprocess
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from facetasks.errors import Damaged, UserError

__version__ = "0.9.0"
# Raise it when a change to the code changes what every fit gives: all older records then stop matching.
RECIPE_VERSION = 1


def digest(*parts: Any, length: int = 16) -> str:
    """A stable hash of JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:length]


def digests(first: Sequence[Any], endings: Iterable[bytes]) -> list[str]:
    """`digest(*first, *rest)` for each `ending(*rest)`, reading `first` only once."""
    start, found = hashlib.sha256(json.dumps(first, sort_keys=True)[:-1].encode()), []
    for rest in endings:
        whole = start.copy()
        whole.update(rest)
        found.append(whole.hexdigest()[:16])
    return found


def ending(*rest: Any) -> bytes:
    return f", {json.dumps(rest, sort_keys=True)[1:]}".encode()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def dump_versioned(content: dict[str, Any], version: int) -> bytes:
    return json.dumps({"format_version": version, **content}, indent=1, allow_nan=False).encode() + b"\n"


def load_versioned(text: bytes, version: int, source: object) -> dict[str, Any]:
    """Read what `dump_versioned` wrote, in this release or an earlier one."""
    try:
        content = json.loads(text)
        newer = content.pop("format_version") > version
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise Damaged(f"{source} is damaged, or was not written by facetasks.") from error
    if newer:
        raise UserError(f"{source} was written by a later facetasks than {__version__}. Upgrade to open it.")
    return content


@cache
def code_version() -> str:
    """The release, with the commit when this is a checkout."""
    checkout = Path(__file__).parent.parent
    if not (checkout / ".git").exists():
        return __version__
    command = ["git", "-C", str(checkout), "describe", "--always", "--dirty", "--exclude=*"]
    try:
        return f"{__version__}+{subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()}"
    except (OSError, subprocess.CalledProcessError):
        return __version__
