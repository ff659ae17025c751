"""Reward models: a prediction for every candidate of a row, never from that row itself."""
