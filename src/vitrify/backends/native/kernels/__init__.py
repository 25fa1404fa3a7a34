"""Loop nests over arrays. Each is a function of its own, which equal nests share."""
