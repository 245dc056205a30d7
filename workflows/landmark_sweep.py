#!/usr/bin/env python
"""A landmark sweep over TCAM placement and learning rates.

usage: landmark_sweep.py [SPACE] [key=value ...]
FACETASKS_SPACE, FACETASKS_DATA and FACETASKS_STORAGE give the defaults. The space is otherwise `landmarks`.
"""

from facetasks.cli.app import run_workflow

if __name__ == "__main__":
    run_workflow("sweep", task="landmarks")
