"""The frontier command: quality against cost, and the cheapest router that is good enough."""
