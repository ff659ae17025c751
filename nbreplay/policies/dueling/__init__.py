"""Policies that learn from comparisons of two actions, and choose which two to compare."""
