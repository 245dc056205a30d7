"""Tables that users bring, in CSV or Parquet."""
