"""Tensors as the arrays that machine code takes, and its results as tensors."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from vitrify.ir import DTYPES, DType

_CPU = torch.device("cpu")
_DTYPES = {dtype: getattr(torch, dtype.name) for dtype in DTYPES}


class Memory:
    """`borrow(tensor, dtype)` gives an array on a tensor's memory, whose base is that tensor.

    `failures` are what machine code raises. An error of a signal handler's is none of them.
    """

    def __init__(
        self, borrow: Callable[[Any, Any], Any], failures: tuple[type[Exception], ...]
    ) -> None:
        self.borrow, self.failures = borrow, failures

    def lend(self, inputs: Sequence[Any], taken: Sequence[tuple[int, Any]]) -> list[Any]:
        borrow = self.borrow
        return [inputs[at] if dtype is None else borrow(inputs[at], dtype) for at, dtype in taken]

    def run(self, program: Callable[..., Any], arrays: Sequence[Any]) -> Sequence[Any] | None:
        torch.get_num_threads()  # It sets OpenMP up for a new thread.
        try:
            results = program(*arrays)
        except self.failures:
            return None
        return None if results is NotImplemented else results

    def maker(self, dtype: DType, rank: int) -> Callable[[bytes, bool], Any]:
        """How machine code allocates a result, which then needs no copy."""
        unpack, own, borrow = struct.Struct(f"{2 * rank}q").unpack, _DTYPES[dtype], self.borrow

        def make(packed: bytes, is_zeroed: bool) -> Any:
            words = unpack(packed)
            strides = [stride // dtype.itemsize for stride in words[rank:]]
            tensor = torch.empty_strided(words[:rank], strides, dtype=own, device=_CPU)
            return borrow(tensor.zero_() if is_zeroed else tensor, dtype)

        return make

    def adopt(self, array: np.ndarray[Any, Any]) -> torch.Tensor:
        """A contiguous tensor with memory of PyTorch's, so that it can be resized and shared."""
        if isinstance(array.base, torch.Tensor) and array.flags.c_contiguous:
            return array.base
        tensor = torch.empty(array.shape, dtype=_DTYPES[array.dtype], device=_CPU)
        self.borrow(tensor, array.dtype)[...] = array
        return tensor
