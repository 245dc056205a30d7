"""Tune and train gaze and facial-landmark models."""

from facetasks.api.functions import (
    Sweep,
    check,
    evaluate,
    load_model,
    load_results,
    load_sweep,
    plan,
    prepare,
    sweep,
    train,
)
from facetasks.api.reports import write_report
from facetasks.api.study import Study
from facetasks.cli.script import run_script
from facetasks.errors import TrainingFailed, UserError
from facetasks.versioning import __version__

__all__ = [
    "Study",
    "Sweep",
    "TrainingFailed",
    "UserError",
    "__version__",
    "check",
    "evaluate",
    "load_model",
    "load_results",
    "load_sweep",
    "plan",
    "prepare",
    "run_script",
    "sweep",
    "train",
    "write_report",
]
