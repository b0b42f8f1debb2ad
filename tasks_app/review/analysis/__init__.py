"""The evidence as arrays, and the statistics on it. All of this needs NumPy."""
