"""What a program becomes."""
