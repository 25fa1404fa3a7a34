"""Staged values, the trace that they are part of, and the journal that undoes writes."""
