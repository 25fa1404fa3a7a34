"""Breaks a call of PyTorch's into the ATen ops that a target knows: ONNX, or our own primitives."""
