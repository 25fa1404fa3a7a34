"""Python's own semantics: calls, attributes, items, iteration, operators and `try`."""
