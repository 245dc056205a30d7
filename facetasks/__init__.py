"""Tune and train gaze and facial-landmark models."""

from facetasks.api import Sweep, load_model, load_results, prepare, sweep, train
from facetasks.errors import TrainingFailed, UserError
from facetasks.versioning import __version__

__all__ = [
    "Sweep",
    "TrainingFailed",
    "UserError",
    "__version__",
    "load_model",
    "load_results",
    "prepare",
    "sweep",
    "train",
]
