"""Rules that make, view, join, index and write arrays."""
