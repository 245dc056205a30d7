"""What the commands and the workflow scripts share: their messages and their exit status."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from facetasks.errors import TrainingFailed, UserError
from facetasks.runtime.memory import collect_rarely
from facetasks.storage.outages import is_full

INTERRUPTED_STATUS = 130


class _ToStderr(logging.Handler):
    """Looks up the stream each time, because a live table swaps it in order to print above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        sys.stderr.write(f"{self.format(record)}\n")
        sys.stderr.flush()


@contextmanager
def as_a_command() -> Iterator[None]:
    collect_rarely()
    logger = logging.getLogger("facetasks")
    logger.handlers, logger.propagate = [_ToStderr()], False
    logger.setLevel(logging.INFO)
    try:
        yield
    except (UserError, TrainingFailed) as error:
        print(f"facetasks: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UserError) else 1)
    except OSError as error:
        if not is_full(error):
            raise
        print(f"facetasks: {error}. Make room, and run the command again.", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED_STATUS)


def run_script(main: Callable[[dict[str, Any]], object]) -> None:
    """Call `main` with the command line's key=value settings. The exit status is as a command's.

    `--help` prints the script's docstring.
    """
    if {"-h", "--help"} & set(sys.argv[1:]):
        print((sys.modules[main.__module__].__doc__ or "usage: [key=value ...]").strip())
        return
    with as_a_command():
        from facetasks.search.space.space_file import parse_overrides

        main(parse_overrides(sys.argv[1:]))
