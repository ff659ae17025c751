"""What a row pays where a log has more than one column for it: tables, costs, judges, pairs."""
