"""Turns a program into machine code."""
