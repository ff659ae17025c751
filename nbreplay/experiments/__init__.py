"""Online experiments: policies play in a simulated world, and are paid for their own choices."""
