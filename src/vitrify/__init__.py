"""A dynamic-to-static compiler for Python array code."""
