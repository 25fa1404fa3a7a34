"""Rules for ufuncs, operators, Python's numbers and the `math` module."""
