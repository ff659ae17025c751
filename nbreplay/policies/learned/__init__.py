"""The policies that `learn` writes. They take numpy alone, and learn no more."""
