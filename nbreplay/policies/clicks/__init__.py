"""Bandits for rewards from 0 to 1, such as clicks."""
