"""What the readers of datasets share, and packing a dataset into a store."""
