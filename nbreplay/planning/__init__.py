"""`plan`: the traffic that a decision takes, and the logger that makes it least."""
