"""Where fits' time went, and how much of the hardware they used."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from facetasks.activity import Kind

ACTIVITIES: dict[Kind | Literal["lost"], str] = {
    "train": "training steps",
    "score": "scoring held-out faces",
    "data": "loading data",
    "start": "building networks",
    "compile": "compiling",
    "save": "saving checkpoints and results",
    "lost": "work lost to faults",
}


class Usage(BaseModel):
    """Of one fit, or added up over several. Of a fit's workers, the first is measured."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    images: int = 0  # that training steps took, counted anew in each epoch
    seconds: dict[Kind | Literal["lost"], float] = {}
    memory: int = 0  # the most bytes that a worker held
    gpu_memory: int = 0
    gpu_samples: int = 0  # readings of the card's utilisation
    gpu_busy_sum: float = 0  # of those readings, each from 0 to 1

    @property
    def images_per_second(self) -> float | None:
        """Of one fit, during its training steps."""
        return self.images / self.seconds["train"] if self.seconds.get("train") else None

    @property
    def gpu_busy(self) -> float | None:
        """The share of the time in which the card ran a kernel, any fit's. None where that could not be read."""
        return self.gpu_busy_sum / self.gpu_samples if self.gpu_samples else None

    def __add__(self, other: "Usage") -> "Usage":
        seconds = {
            kind: self.seconds.get(kind, 0) + other.seconds.get(kind, 0) for kind in self.seconds | other.seconds
        }
        return Usage(
            images=self.images + other.images,
            seconds=seconds,
            memory=max(self.memory, other.memory),
            gpu_memory=max(self.gpu_memory, other.gpu_memory),
            gpu_samples=self.gpu_samples + other.gpu_samples,
            gpu_busy_sum=self.gpu_busy_sum + other.gpu_busy_sum,
        )
