"""Logs: their schema, reading, checking, encoding, importing and simulating."""
