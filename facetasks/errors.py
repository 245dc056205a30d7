"""The error that a user can put right."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches

MAX_LISTED_PROBLEMS = 50


class UserError(Exception):
    """A mistake in a command, setting or file. The command line prints it and exits with status 2."""


class Damaged(UserError):
    """A file that facetasks should have written cannot be read."""


class UnheededOption(UserError):
    """A dataset was given read options that mean nothing for its format."""

    def __init__(self, message: str, names: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.names = set(names)


class TrainingFailed(Exception):
    """A sweep has no winner, `train` no model, or a study a failed step. The command line exits with status 1."""


@contextmanager
def naming(place: str) -> Iterator[None]:
    """Say where a `UserError` in the block arose."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{place}: {error}") from None


def refuse_problems(subject: object, problems: Sequence[str]) -> None:
    """Raise one error for all the problems found in `subject`, if there are any."""
    if not problems:
        return
    lines = list(problems[:MAX_LISTED_PROBLEMS])
    if len(problems) > len(lines):
        lines.append(f"and {len(problems) - len(lines)} more")
    count = "1 problem" if len(problems) == 1 else f"{len(problems)} problems"
    raise UserError("\n  ".join([f"{subject} has {count}:", *lines]))


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest known one, or all of them."""
    known = list(known)
    nearest = get_close_matches(word.lower(), known, n=1, cutoff=0.7)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(known)}."
