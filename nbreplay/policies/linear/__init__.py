"""Policies on ridge regression, replayed row by row in compiled code."""
