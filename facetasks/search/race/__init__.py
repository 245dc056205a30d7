"""What to train next, and what the scores show."""
