"""Rewrites from program to program."""
