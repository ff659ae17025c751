"""Kernels that read events in their plain forms, a block of text at a time."""
