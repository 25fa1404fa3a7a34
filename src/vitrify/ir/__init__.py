"""Types, nodes, builder, printer and verifier."""
