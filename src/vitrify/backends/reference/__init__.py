"""Runs a program op by op, with NumPy and PyTorch. Every other back end must agree with it."""

from vitrify.ops.interpreter import interpret as compile_graph

__all__ = ["compile_graph"]
