"""Serving a saved policy, and logging what it does."""
