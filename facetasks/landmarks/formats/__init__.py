"""Readers of landmark datasets, a file per format."""
