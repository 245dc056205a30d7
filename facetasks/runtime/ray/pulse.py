"""A worker's sign of life, once a second, with whether its fit is getting on and where it stands."""

import os
import sys
import threading
import traceback
from contextlib import suppress
from dataclasses import dataclass

import ray
from pydantic import BaseModel

from facetasks.activity import activity
from facetasks.runtime.pool.pace import TICK_SECONDS, Pace
from facetasks.runtime.ray.private import Blackboard

TRIAL = "trial"  # the name of a trial's own process. Ray Train's workers go by their ranks
MOST_FRAMES = 30


class Pulse(BaseModel):
    """What a worker last said of itself."""

    number: int
    node: str
    host: str
    stalled_for: float | None  # seconds with no progress, once that is too long
    is_getting_on: bool
    may_be_silent_for: float
    stack: str


@dataclass(frozen=True)
class Pulses:
    """Where the workers of one trial leave theirs."""

    place: str
    stall_seconds: float

    def read(self, name: str) -> Pulse | None:
        found = Blackboard(self.place).get(name)
        return Pulse.model_validate_json(found) if found else None

    def clear(self) -> None:
        Blackboard(self.place).clear()

    def start(self, name: str) -> threading.Event:
        """For the calling thread, until the event is set."""
        stop, pace, watched = threading.Event(), Pace(activity, self.stall_seconds), threading.get_ident()
        node = ray.get_runtime_context().get_node_id()

        def send(number: int, stack: str) -> None:
            pulse = Pulse(
                number=number,
                node=node,
                host=os.uname().nodename,
                stalled_for=pace.stalled_for,
                is_getting_on=pace.is_getting_on,
                may_be_silent_for=pace.may_be_silent_for,
                stack=stack,
            )
            Blackboard(self.place).put(name, pulse.model_dump_json().encode())

        def keep_sending() -> None:
            number = 0
            while not stop.wait(TICK_SECONDS):
                pace.tick()
                frame = sys._current_frames().get(watched)
                stack = "".join(traceback.format_stack(frame, MOST_FRAMES))
                del frame  # it holds the fit's tensors
                with suppress(ray.exceptions.RayError):  # the head may be busy
                    send(number := number + 1, stack)

        send(0, "")
        threading.Thread(target=keep_sending, daemon=True).start()
        return stop
