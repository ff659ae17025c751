"""Logs whose true rewards are known."""
