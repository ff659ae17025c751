"""How many rows a decision takes, and intervals that hold however often one looks."""
