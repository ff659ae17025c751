"""What is kept of a policy on a log whose rows a judge scores."""
