"""Datasets: the store, preparing it, batches and augmentation."""
