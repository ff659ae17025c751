"""One HTML page that explains a run, and needs nothing but a browser."""
