"""The type rule of every ATen op: run it on fake tensors. Importing this imports PyTorch."""
