"""Where rows come from: Parquet files, CSV files, and tables in memory."""
