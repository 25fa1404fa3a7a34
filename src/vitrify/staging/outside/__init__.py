"""Reads and writes of what existed before the call, and calls back into Python."""
