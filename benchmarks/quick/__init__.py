"""`gaze-quick` and `landmarks-quick` on real people, beside what they replace."""
