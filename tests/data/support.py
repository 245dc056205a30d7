"""What the tests of the readers share."""

import os
import re
import tempfile

import cv2
import numpy as np
import pytest

from facetasks import catalog
from facetasks.errors import UserError


def backdrop(seed, width, height):
    """RGB, smooth, and unlike that of any other seed."""
    coarse = np.random.default_rng(seed).integers(30, 226, (7, 7, 3), dtype=np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def save(path, rgb):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, rgb[..., ::-1])[1].tobytes())
    return path


def write(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def joined(values, separator=" "):
    return separator.join(map(str, np.ravel(values).tolist()))


def rewrite(path, old, new):
    """Replace the first match of a pattern."""
    text, count = re.subn(old, new, path.read_text(), count=1)
    assert count
    path.write_text(text)


def as_from_windows(folder):
    """CRLF, a BOM, backslashes in paths, upper-case image extensions and stray files."""
    for path in list(folder.rglob("*")):
        if path.suffix in (".txt", ".label", ".pts", ".csv", ".json"):
            text = path.read_text().replace("/", "\\\\" if path.suffix == ".json" else "\\")
            path.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n\r\n").encode())
        strays = [path / ".DS_Store", path / "Thumbs.db"] if path.is_dir() else [path.with_name(f"._{path.name}")]
        for stray in strays:
            stray.write_bytes(b"\0\5\x16\7")
        if path.suffix in (".png", ".jpg"):
            path.rename(path.with_suffix(path.suffix.upper()))


def read(source, **options):
    return catalog.read_dataset(source, catalog.parse_read_options(None, options))


def prepare(source, size=56, **options):
    out = tempfile.mkdtemp(dir=os.environ["FACETASKS_CACHE"])
    return catalog.prepare(str(source), out, size, read=catalog.parse_read_options(None, options))


def refusal(source, **options):
    with pytest.raises(UserError) as error:
        prepare(source, **options)
    return str(error.value)


def pixels(store):
    return store.images(range(len(store.labels))).astype(float)
