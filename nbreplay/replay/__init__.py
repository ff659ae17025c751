"""The engine: one pass over a log, for any number of policies and seeds."""
