"""The shipped schemes, one folder per name and version."""
