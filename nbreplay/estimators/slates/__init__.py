"""Estimators for slates, in which a reward may depend on more than its own slot."""
