"""MLflow, as a view of the results. No other package imports it."""
