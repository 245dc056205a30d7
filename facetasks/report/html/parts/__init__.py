"""The parts of a sweep's report, each of which makes a few exhibits."""
