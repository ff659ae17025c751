"""Small tables that go with a log: items, users, their graphs, and costs."""
