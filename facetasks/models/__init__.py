"""Backbones, starting weights, a user's own classes, and a MODEL's files."""
