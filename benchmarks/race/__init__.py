"""The race, measured on real and simulated score tables."""
