"""The CPU that code is made for."""

from __future__ import annotations

from functools import cache

import llvmlite.binding as llvm

from vitrify.lazy_dataclasses import lazy_dataclass


@lazy_dataclass(frozen=True, slots=True)
class Cpu:
    """Machine code made for one CPU runs on any equal one."""

    triple: str
    name: str
    features: str

    def has(self, feature: str) -> bool:
        return f",+{feature}," in f",{self.features},"

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def has_fma(self) -> bool:
        return self.has("fma") or not self.is_x86

    @property
    def vector_bytes(self) -> int:
        """The size of the widest vector register."""
        return 64 if self.has("avx512f") else 32 if self.has("avx") else 16


@cache
def target_cpu() -> Cpu:
    features = llvm.get_host_cpu_features().flatten()
    return Cpu(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)
