"""Writes programs as Python, for the back ends that run or ship that."""
