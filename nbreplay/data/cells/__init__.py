"""Cells of text as values: numbers, times, arrays and JSON objects."""
