"""Policies on sparse features, and the regression that they share."""
