"""From options to an engine: holdouts, warm starts, saved policies and the memory budget."""
