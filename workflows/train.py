#!/usr/bin/env python
"""Train a space's base configuration, or a sweep's winner, into a MODEL.

usage: train.py [SPACE] [key=value ...]
FACETASKS_SPACE, FACETASKS_DATA and FACETASKS_STORAGE give the defaults. With no data, it trains the demo.
"""

from facetasks.cli.app import run_workflow

if __name__ == "__main__":
    run_workflow("train", task=None, without_data="demo")
