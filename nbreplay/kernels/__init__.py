"""What compiled code is made of: numba's decorators, vector operations, random draws and hashes."""
