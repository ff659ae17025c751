"""What a log's columns mean, how it is split, and what its Parquet footer stores."""
