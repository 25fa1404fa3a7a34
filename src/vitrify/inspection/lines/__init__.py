"""What becomes of each line of the source."""
