"""What NumPy's calls mean."""
