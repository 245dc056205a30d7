"""All that a worker prints, logs or warns of during one fit, kept as that fit's log."""

import io
import logging
import os
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from facetasks.activity import activity
from facetasks.results.fits import MAX_LOG_BYTES, FitStore
from facetasks.results.records import Record
from facetasks.storage.location import Location, without_credentials
from facetasks.storage.sharing import make_folder, share

MAX_WARNINGS = 5  # that reach the terminal. The log has them all


@contextmanager
def worker_log(fits: FitStore, fit: Record, rank: int = 0) -> Iterator[list[str]]:
    """Yields the warnings so far. On a disk the log is written as it goes, so even a crash leaves it."""
    target, shown = fits.log(fit.key, rank), list[str]()
    with _open(target) as raw, io.TextIOWrapper(_Forgiving(raw), errors="replace", line_buffering=True) as file:
        try:
            with _all_output_to(file), _noting_warnings(shown):
                when, where = time.strftime("%Y-%m-%d %H:%M:%S %Z"), f"{os.uname().nodename}, process {os.getpid()}"
                print(f"{when}: {fit.config} on {fit.fold}, seed {fit.seed}; {where}; facetasks {fit.code_version}")
                yield shown
        finally:
            with suppress(OSError), activity.doing("save"):
                size = raw.seek(0, os.SEEK_END)
                raw.seek(max(0, size - MAX_LOG_BYTES))
                text = raw.read().decode(errors="replace")
                if not target.is_local:
                    fits.add_to_log(fit.key, text, rank)
                elif size > MAX_LOG_BYTES or without_credentials(text) != text:
                    target.write(without_credentials(text).encode(errors="replace"))


def _open(target: Location) -> BinaryIO:
    """For a bucket, a file with no name, so that a killed worker leaves none. A log must not cost a fit."""
    with suppress(OSError):
        if not target.is_local:
            return tempfile.TemporaryFile("a+b", buffering=0)
        make_folder((path := Path(target.url)).parent)
        file = path.open("a+b", buffering=0)
        share(path)
        return file
    return Path(os.devnull).open("a+b", buffering=0)


class _Forgiving(io.FileIO):
    """Drops what a full disk will not take."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file.fileno(), "a", closefd=False)

    def write(self, content: Any) -> int:
        with suppress(OSError):
            super().write(content)
        return len(content)


@contextmanager
def _all_output_to(file: TextIO) -> Iterator[None]:
    """By descriptor too, for what CUDA, NCCL or a dying interpreter says."""
    with ExitStack() as stack:
        for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
            stream.flush()
            before = os.dup(descriptor)
            stack.callback(os.close, before)
            stack.callback(os.dup2, before, descriptor)
            os.dup2(file.fileno(), descriptor)
        with redirect_stdout(file), redirect_stderr(file):
            yield


@contextmanager
def _noting_warnings(shown: list[str]) -> Iterator[None]:
    def note(text: str) -> None:
        text = without_credentials(text.strip().partition("\n")[0][:300])
        if text not in shown and len(shown) < MAX_WARNINGS:
            shown.append(text)

    def show_warning(message: Warning | str, category: type[Warning], filename: str, lineno: int, *_: Any) -> None:
        print(warnings.formatwarning(message, category, filename, lineno), end="")
        if not issubclass(category, DeprecationWarning | FutureWarning):  # those are for a library's developers
            note(f"A worker warns: {message}")

    class Noting(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            print(f"{record.name}: {record.getMessage()}")
            note(record.getMessage())

    handler, root = Noting(logging.WARNING), logging.getLogger()
    before, warnings.showwarning = warnings.showwarning, show_warning  # type: ignore[assignment]
    root.addHandler(handler)
    try:
        yield
    finally:
        root.removeHandler(handler)
        warnings.showwarning = before
