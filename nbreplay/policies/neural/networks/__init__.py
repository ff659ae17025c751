"""The neural policies' networks, their gradients, and their training."""
