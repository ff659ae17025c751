"""`monitor`: a log that grows, judged each day by intervals that hold at all looks."""
