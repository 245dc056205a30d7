"""Benchmarks. Each runs ours beside the alternative, in one run on the same machine."""
