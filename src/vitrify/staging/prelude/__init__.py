"""Builtins in ordinary Python, so that staging a call of one stages its loops."""
