"""Estimators for many actions, which weigh a row by the category of its action."""
