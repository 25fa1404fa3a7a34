"""The public objects: static functions, dispatch and programs."""
