"""Policies on neural networks, replayed in blocks between updates."""
