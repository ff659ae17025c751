"""Logs that compare actions on one row: tables with every outcome, and pairs with a winner."""
