"""Files: paths, the guard of outputs, whole writes, array files, Parquet and DuckDB."""
