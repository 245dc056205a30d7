"""What to train next and what the results mean. Nothing here loads torch."""
