#!/usr/bin/env python
"""A leave-one-person-out gaze sweep.

usage: lopo_sweep.py [SPACE] [key=value ...]
FACETASKS_SPACE, FACETASKS_DATA and FACETASKS_STORAGE give the defaults. With no data, it runs the demo.
"""

from facetasks.cli.app import run_workflow

if __name__ == "__main__":
    run_workflow("sweep", task="gaze", without_data="demo")
