"""Stages `grad` and its kin: the function is inlined between the marks of `ops/derivatives.py`."""
