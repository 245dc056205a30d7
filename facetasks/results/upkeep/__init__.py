"""Keeping a storage in order: migrating it, pruning weights, and cleaning."""
