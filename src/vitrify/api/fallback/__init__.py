"""What `fallback=True` adds: Python runs whatever cannot be compiled, or would not gain by it."""
