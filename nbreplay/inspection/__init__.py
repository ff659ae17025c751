"""`inspect`: what a log holds, and what would make an evaluation on it wrong."""
