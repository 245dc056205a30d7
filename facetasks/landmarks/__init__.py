"""Facial landmarks from a face box."""
