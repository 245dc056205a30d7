"""The pages that draw on several sweeps: a comparison, an overview, and a study's report."""
