"""What an array library's calls mean."""
