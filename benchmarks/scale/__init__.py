"""The cost of a large sweep: `python -m benchmarks.scale`."""
