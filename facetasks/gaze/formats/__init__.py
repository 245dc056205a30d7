"""Readers of gaze datasets, a file per format."""
