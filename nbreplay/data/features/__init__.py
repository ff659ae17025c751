"""Feature columns as numbers: their encoding, and embeddings of text."""
