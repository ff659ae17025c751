"""Estimates of a policy's value from streamed rows, with their intervals and diagnostics."""
