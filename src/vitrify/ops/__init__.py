"""One record for each primitive."""
