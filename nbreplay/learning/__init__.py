"""`learn`: the best policy that a log can give, judged on rows that it never saw."""
