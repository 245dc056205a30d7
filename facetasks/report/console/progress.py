"""A sweep's progress: a live table on a terminal, and plain lines anywhere else."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from facetasks.report.advice import describe_small_folds, small_folds
from facetasks.report.answer import SYNTHETIC, answer
from facetasks.report.console.board import board, fit_line, running_lines, standing
from facetasks.report.console.next_steps import NEXT, after_unfinished, command
from facetasks.report.names import (
    count,
    epoch_line,
    fold_noun,
    over_limit_lines,
    short_path,
    sweep_name,
    usage_line,
)
from facetasks.results.records import Record
from facetasks.results.snapshot import Snapshot

MAX_ROWS, PIPE_WIDTH = 40, 400
PLAIN_EPOCHS_AFTER_SECONDS = 30  # a fit longer than this also gets a plain line an epoch
log = logging.getLogger(__name__)
_shown_warnings: set[str] = set()


def say(console: Console, line: str) -> None:
    console.print(Text(line), soft_wrap=True)


def show_warnings(warnings: Iterable[str]) -> None:
    """Each once, however many workers have it."""
    for warning in warnings:
        if warning not in _shown_warnings:
            _shown_warnings.add(warning)
            log.warning(warning)


def print_epoch(fit: Record, label: str = "") -> None:
    show_warnings(fit.warnings)
    if len(fit.curve) and not fit.error:
        print(label + epoch_line(fit), flush=True)


def print_state(console: Console, snapshot: Snapshot) -> None:
    """What `status` prints, and a sweep at its end."""
    width = console.width if console.is_terminal else PIPE_WIDTH
    Console(file=console.file, width=width).print(board(snapshot, MAX_ROWS, width))
    is_running = snapshot.phase == "running"
    lines = [standing(snapshot), *running_lines(snapshot, MAX_ROWS)] if is_running else list(answer(snapshot))
    step = lines.pop() if lines[-1].startswith(NEXT) else NEXT + after_unfinished(snapshot)
    lines += snapshot.set_aside
    if usage := usage_line(snapshot.spent.usage):
        lines.append(usage)
    if snapshot.has_answer:
        place = short_path(snapshot.path)
        lines.append(f"Results are in {place}: begin with report.html. Compare the runs with: {command('ui', place)}")
    for line in [*lines, step]:
        say(console, line)


def headline(snapshot: Snapshot) -> str:
    folds, seeds = (len(set(part)) for part in zip(*snapshot.columns, strict=True))
    noun = fold_noun(snapshot)
    held_out = "scores it on held-out faces" if folds == 1 else f"holds out one {noun} of {folds} to score it"
    return (
        f"{sweep_name(snapshot)}: {snapshot.task}, with {snapshot.data['convention']} labels and "
        f"{count(seeds, 'seed')}. A fit trains one configuration, and {held_out}."
    )


class Progress:
    """Tells the user how a sweep is going. With a `label`, it shares the terminal, and prints only plain lines."""

    def __init__(self, console: Console, label: str = "") -> None:
        self.console, self._label = console, label
        self._is_plain = bool(label) or not console.is_terminal
        self._live: Live | None = None
        self._told: dict[str, tuple[str, int]] = {}

    def begin(self, snapshot: Snapshot) -> None:
        say(self.console, headline(snapshot))
        if snapshot.data["synthetic"]:
            self._say(SYNTHETIC)
        if small := small_folds(snapshot):
            self._say(describe_small_folds(small))
        for line in over_limit_lines(snapshot.over_limit):
            self._say(line)
        if snapshot.reused:
            self._say(f"Found the records of {count(snapshot.reused, 'fit')}.")
        self._told = {cell.key: (cell.status, cell.epochs_done) for cell in snapshot.fits}

    @contextmanager
    def live(self) -> Iterator[None]:
        if self._is_plain:
            yield
            return
        with Live(console=self.console, auto_refresh=False, transient=True) as self._live:
            yield

    def update(self, snapshot: Snapshot) -> None:
        if self._live and self._live.is_started:
            lines = running_lines(snapshot, max(2, self.console.height // 4))
            rows = max(3, min(MAX_ROWS, self.console.height - 11 - len(lines)))
            texts = [Text(standing(snapshot)), *(Text(line, no_wrap=True, overflow="ellipsis") for line in lines)]
            self._live.update(Group(board(snapshot, rows, self.console.width), *texts), refresh=True)
        elif self._is_plain:
            self._print_news(snapshot)

    def end(self, snapshot: Snapshot) -> None:
        if self._label:
            self._say(snapshot.phase)
        print_state(self.console, snapshot)

    def _say(self, line: str) -> None:
        say(self.console, self._label + line)

    def _print_news(self, snapshot: Snapshot) -> None:
        news = [
            cell
            for cell in snapshot.table_fits
            if self._told.get(cell.key) != (cell.status, cell.epochs_done)
            and (cell.status != "running" or cell.seconds > PLAIN_EPOCHS_AFTER_SECONDS)
        ]
        if not news:
            return
        rows = {row.id: row for row in snapshot.rows}
        for cell in news:
            self._told[cell.key] = cell.status, cell.epochs_done
            self._say(fit_line(snapshot, rows[cell.config], cell))
        if snapshot.phase == "running" and any(cell.status != "running" for cell in news):
            self._say(f"  {standing(snapshot)}")
