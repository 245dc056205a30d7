"""One pool of workers for several drivers: which of them gets the next free slot."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

from facetasks.runtime.job import Job
from facetasks.runtime.ray.nodes import Slots


class AnyDriver(Protocol):
    """What the pool needs of a sweep's `Driver`, or of a `SingleDriver`. The work is a fit or an evaluation."""

    count_slots: Callable[[], Slots]
    share: float  # of the slots, that it can expect

    @property
    def is_over(self) -> bool: ...

    @property
    def is_out_of_budget(self) -> bool: ...

    def fits_left(self) -> float: ...

    def next_fit(self) -> Any: ...

    def later_fits(self, fit: Any) -> float: ...

    def epoch_ended(self, fit: Any) -> bool: ...

    def fit_ended(self, record: Any) -> None: ...

    def fit_lost(self, fit: Any, seconds: float = 0) -> None: ...


@dataclass(eq=False)
class Member:
    """A driver in the pool."""

    driver: AnyDriver
    job: Job
    is_urgent: bool = False  # another step waits for it
    part: float = 1  # of the slots, that each of its fits takes
    training: int = 0  # its orders that have not ended
    left: threading.Event = field(default_factory=threading.Event)  # set when the pool has done with it
    has_finished: bool = False
    error: Exception | None = None  # from its driver
    fits_left: float | None = None  # the driver's guess, until its next fit ends


@dataclass(frozen=True)
class Order:
    """A piece of work that has been given a slot."""

    member: Member
    work: Any


class Pool:
    """Shares the slots in proportion to the fits that each driver has left, so that they end together.

    Any thread may `join`. One thread takes the orders, and says when each has ended.
    """

    def __init__(self, expects_more: Callable[[], bool] | None = None) -> None:
        """A study's `expects_more` tells whether another driver may join without waiting for those that are here."""
        self.expects_more = expects_more or (lambda: False)
        self._members: tuple[Member, ...] = ()
        self._lock, self.is_closed = threading.Lock(), False

    def __len__(self) -> int:
        return len(self._members)

    def join(self, driver: AnyDriver, job: Job, is_urgent: bool = False) -> Member:
        member = Member(driver, job, is_urgent)
        with self._lock:
            if self.is_closed:
                member.left.set()
            else:
                self._members += (member,)
        return member

    def close(self) -> None:
        """Every driver leaves unfinished, and so does any that joins later."""
        with self._lock:
            self.is_closed = True
        for member in self._members:
            self._remove(member)

    def next_order(self) -> Order | None:
        """None if no slot is free, or if no driver has anything to start now."""
        # Drivers may differ in what a fit takes, so each fit counts as its part of the whole.
        for member in self._members:
            with self.minding(member):
                member.part = 1 / max(1, member.driver.count_slots().ordered)
        members = self._members
        free = 1 + 1e-9 - sum(member.training * member.part for member in members)
        with_room = [member for member in members if member.part <= free and not member.error]
        for member in self._neediest_first(with_room, members):
            with self.minding(member):
                if work := member.driver.next_fit():
                    member.training += 1
                    return Order(member, work)
            self._leave_if_over(member)
        return None

    def ended(self, order: Order) -> None:
        order.member.training -= 1
        order.member.fits_left = None
        self._leave_if_over(order.member)

    def _neediest_first(self, candidates: list[Member], members: tuple[Member, ...]) -> list[Member]:
        if len(members) == 1 or not candidates:
            for member in candidates:
                member.driver.share = 1
            return candidates
        left = {}
        for member in members:
            left[member] = member.fits_left = member.fits_left or max(1, member.driver.fits_left())
        for member in members:
            member.driver.share = left[member] / sum(left.values())
        # A single long training starts at once too: at the end, it would run alone.
        return sorted(candidates, key=lambda m: (not m.is_urgent, m.training / left[m], left[m] > 1, -left[m]))

    def _leave_if_over(self, member: Member) -> None:
        with self.minding(member):
            if not member.training and (member.error or member.driver.is_over):
                member.has_finished = not member.error
                self._remove(member)

    @contextmanager
    def minding(self, member: Member) -> Iterator[None]:
        """A driver's error, such as a storage that stays away, ends only that driver."""
        try:
            yield
        except Exception as error:
            member.error = member.error or error
            if not member.training:
                self._remove(member)

    def _remove(self, member: Member) -> None:
        with self._lock:
            self._members = tuple(other for other in self._members if other is not member)
        member.left.set()
