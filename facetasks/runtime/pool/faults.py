"""Tell a fit's own fault from its node's, by whether it gets further elsewhere."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Set
from dataclasses import dataclass, field
from typing import Literal

from facetasks.search.failures import MEMORY_ADVICE
from facetasks.storage.location import without_credentials

TRIES_PER_FIT = 3  # without getting any further
STRIKES_TO_SET_ASIDE = 3  # each fit that a node finishes takes one away
AT_ONCE_SECONDS = 120  # like setbacks on two nodes within this time have a common cause, such as a file server


@dataclass(frozen=True)
class Setback:
    """A try that ended badly: with an error, with its worker's death, or stopped by the watchdog."""

    kind: Literal["error", "death", "stall"]
    cause: str
    nodes: Set[str] = frozenset()  # that it ran on
    suspect: str | None = None  # the one of them where it happened, if that is known
    when: float = field(default_factory=time.monotonic)


@dataclass
class _Tries:
    furthest: int = 0  # epoch. From an earlier checkpoint a fit repeats some
    setbacks: list[Setback] = field(default_factory=list)  # since it got there
    stalls: int = 0


class Faults:
    """The setbacks of the fits under way, by their keys. What happens on a node that is then lost never counts."""

    def __init__(self, is_gone: Callable[[str], bool], set_aside: Callable[[str, str], None]) -> None:
        self._is_gone, self._set_aside = is_gone, set_aside
        self._tries: dict[str, _Tries] = {}
        self._strikes: Counter[str] = Counter()
        self._by_node = defaultdict[str, list[Setback]](list)

    def suspects(self, key: str) -> set[str]:
        """The nodes that this fit should keep away from."""
        return {setback.suspect for setback in self._tries.get(key, _Tries()).setbacks if setback.suspect}

    def patience(self, key: str) -> int:
        """A factor for the watchdog's limits, in case the fit was only slow."""
        return 2 ** self._tries.get(key, _Tries()).stalls

    def note_epoch(self, key: str, epochs_done: int, nodes: Set[str]) -> None:
        tries = self._tries.setdefault(key, _Tries())
        if epochs_done > tries.furthest:
            tries.furthest = epochs_done
            self._blame_nodes(tries, nodes)

    def note_success(self, key: str, nodes: Set[str]) -> None:
        self._blame_nodes(self._tries.pop(key, _Tries()), nodes)
        self._strikes -= Counter(nodes)

    def forget(self, key: str) -> None:
        self._tries.pop(key, None)

    def note_setback(self, key: str, setback: Setback, can_move: bool) -> str | None:
        """Why the fit has failed, unless it should be tried again. After an error, that is only on another node."""
        tries = self._tries.setdefault(key, _Tries())
        for node in [setback.suspect] if setback.suspect else setback.nodes:
            self._by_node[node].append(setback)
        tries.stalls += setback.kind == "stall"
        # Ray may take a while to see that a node has gone, so the earlier ones are looked at again.
        tries.setbacks = [each for each in [*tries.setbacks, setback] if not any(map(self._is_gone, each.nodes))]
        if setback not in tries.setbacks:
            return None
        if len(tries.setbacks) < TRIES_PER_FIT and (setback.kind != "error" or (setback.suspect and can_move)):
            return None
        self.forget(key)
        return _describe(setback)

    def _blame_nodes(self, tries: _Tries, succeeded_on: Set[str]) -> None:
        for node, setback in {setback.suspect: setback for setback in tries.setbacks}.items():
            if node and node not in succeeded_on and not (self._is_gone(node) or self._also_hit(succeeded_on, setback)):
                self._strikes[node] += 1
                if self._strikes[node] >= STRIKES_TO_SET_ASIDE:
                    self._set_aside(node, f"Fits fail there that succeed elsewhere. The last: {_cause(setback)}")
        tries.setbacks = []

    def _also_hit(self, nodes: Set[str], setback: Setback) -> bool:
        others = (other for node in nodes for other in self._by_node[node] if other.kind == setback.kind)
        return any(abs(other.when - setback.when) < AT_ONCE_SECONDS for other in others)


def _cause(setback: Setback) -> str:
    return without_credentials(setback.cause)[:200]


def _describe(last: Setback) -> str:
    if last.kind == "stall":
        return (
            f"The watchdog stopped it, at the last of {TRIES_PER_FIT} tries. Its log shows where it hung. "
            "If it is only slow, raise resources.stall_seconds."
        )
    if last.kind == "death":
        died = f"Its worker died {TRIES_PER_FIT} times ({_cause(last)})."
        return f"{died} The usual cause is a lack of memory. {MEMORY_ADVICE}"
    return last.cause
