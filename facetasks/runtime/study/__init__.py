"""A study: several sweeps, trainings and evaluations, run as one job."""
