"""The report page, and its figures and tables."""
