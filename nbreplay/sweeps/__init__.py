"""A grid of parameters: ranked on some rows, and its winner judged on the others."""
