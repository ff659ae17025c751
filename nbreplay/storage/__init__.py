"""Files: paths, outputs that appear whole or not at all, array files, Parquet and DuckDB."""
