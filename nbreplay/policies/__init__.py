"""Policies, the protocol that they follow, and the one sampler that they all draw from."""
