"""A run on disk: a manifest, and Parquet tables with what happened on each row."""
