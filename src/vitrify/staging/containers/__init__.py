"""Containers whose length the program decides, and when a plain one becomes such."""
