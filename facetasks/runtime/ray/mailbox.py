"""Files through which Ray Train's workers, wherever they run, exchange messages with the process that started them."""

from dataclasses import dataclass

from facetasks.storage.location import Location


@dataclass(frozen=True)
class Mailbox:
    """One fit's folder of messages: its workers write `progress` and `error`, and watch for `stop`."""

    scratch: Location
    name: str

    def __truediv__(self, file: str) -> Location:
        return self.scratch / self.name / file

    @property
    def progress(self) -> Location:
        return self / "progress.json"

    @property
    def error(self) -> Location:
        return self / "error"

    @property
    def stop(self) -> Location:
        return self / "stop"
