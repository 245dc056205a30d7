"""Gaze direction from a normalised face crop."""
