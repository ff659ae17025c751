"""Estimators for actions that are numbers in a range, such as prices, bids and doses."""
