"""Edits of a program, made on whole operations as the user wrote them. Each gives a new graph."""
