"""Source lookup and rewriting. Nothing here knows about arrays."""
