"""The settings that MLflow takes only from the environment, changed for as long as facetasks uses it."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

LOGGING_LEVEL = "MLFLOW_LOGGING_LEVEL"
ALWAYS = {"MLFLOW_DISABLE_TELEMETRY": "true"}
UNLESS_SET = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",  # the next round catches up; MLflow's own retries block for minutes
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    LOGGING_LEVEL: "CRITICAL",  # it logs a traceback with each error that it raises
}


class _Quiet:
    """Blocks may overlap, in several threads. The first changes the settings, and the last puts them back."""

    def __init__(self) -> None:
        self._lock, self._blocks = threading.Lock(), 0
        self._before: dict[str, str | None] = {}
        self._logger, self._level = logging.getLogger("mlflow"), logging.NOTSET

    def enter(self) -> None:
        with self._lock:
            self._blocks += 1
            if self._blocks > 1:
                return
            changes = {name: value for name, value in UNLESS_SET.items() if name not in os.environ} | ALWAYS
            self._before, self._level = {name: os.environ.get(name) for name in changes}, self._logger.level
            os.environ.update(changes)
            if LOGGING_LEVEL in changes:  # MLflow reads that one only when it is imported
                self._logger.setLevel(logging.CRITICAL)

    def leave(self) -> None:
        with self._lock:
            self._blocks -= 1
            if self._blocks:
                return
            for name, value in self._before.items():
                if value is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = value
            if LOGGING_LEVEL in self._before:
                self._logger.setLevel(self._level or logging.INFO)


_quiet = _Quiet()


@contextmanager
def quiet_mlflow() -> Iterator[None]:
    """Import and call MLflow only inside it. It is a decorator too.

    Whatever starts Ray holds it from start to end, so that the environment does not change beside Ray's threads.
    """
    _quiet.enter()
    try:
        yield
    finally:
        _quiet.leave()
