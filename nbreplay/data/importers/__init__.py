"""Turn other formats into logs."""
