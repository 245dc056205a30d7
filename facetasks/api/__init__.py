"""The Python API, which the commands and the workflows call too.

Settings are a mapping of dotted keys, such as `{"train.epochs": 5}`; keys with no dot may be keywords.
A mistake raises `UserError`.
"""

from facetasks.api.functions import Sweep, evaluate, load_model, load_results, load_sweep, plan, prepare, sweep, train
from facetasks.api.reports import write_report
from facetasks.api.study import Study

__all__ = [
    "Study",
    "Sweep",
    "evaluate",
    "load_model",
    "load_results",
    "load_sweep",
    "plan",
    "prepare",
    "sweep",
    "train",
    "write_report",
]
