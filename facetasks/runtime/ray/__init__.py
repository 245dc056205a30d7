"""Running fits on Ray. No other package imports it."""
