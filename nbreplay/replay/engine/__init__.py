"""The loop over batches, for any number of policies and seeds."""
