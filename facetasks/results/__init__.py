"""What a storage holds: the fits that its sweeps share, and each sweep's own folder."""
