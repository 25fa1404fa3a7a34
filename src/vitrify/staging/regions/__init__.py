"""Branches and loops, and how the states in which they end are joined."""
