"""From lazy arrays to loop nests. Each nest is a function of its own, which equal nests share."""
