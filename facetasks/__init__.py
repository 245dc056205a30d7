"""Tune and train gaze and facial-landmark models."""

__version__ = "0.1.0"
