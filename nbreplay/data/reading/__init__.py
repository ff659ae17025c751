"""The passes over a log: finding its shape and statistics, then decoding it in batches."""
