"""The CPU that code is made for."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import llvmlite.binding as llvm

from vitrify.lazy_dataclasses import lazy_dataclass


@lazy_dataclass(frozen=True, slots=True)
class Cpu:
    """Machine code made for one CPU runs on any equal one."""

    triple: str
    name: str
    features: str
    is_standalone: bool = False  # Its code is linked with a CBLAS, and not with NumPy's.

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


_V2 = "+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt"
_V3 = f"{_V2},+avx,+avx2,+fma,+bmi,+bmi2,+f16c,+lzcnt,+movbe"
_X86_LEVELS = {
    **{"x86-64": "", "x86-64-v2": _V2, "x86-64-v3": _V3},
    "x86-64-v4": f"{_V3},+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl",
}
_chosen: ContextVar[Cpu | None] = ContextVar("cpu", default=None)


@cache
def _this_cpu() -> Cpu:
    features = llvm.get_host_cpu_features().flatten()
    return Cpu(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def target_cpu() -> Cpu:
    return _chosen.get() or _this_cpu()


def standalone_cpu(name: str | None) -> Cpu:
    """None is any processor of this architecture. LLVM would abort on a name that it lacks."""
    own = _this_cpu()
    known = (_X86_LEVELS if own.is_x86 else {"generic": ""}) | {"native": own.features}
    if (name := next(iter(known)) if name is None else name) not in known:
        raise ValueError(f"cpu is one of {', '.join(known)}, not {name!r}")
    return Cpu(own.triple, own.name if name == "native" else name, known[name], is_standalone=True)


@contextmanager
def targeting(cpu: Cpu) -> Iterator[None]:
    token = _chosen.set(cpu)
    try:
        yield
    finally:
        _chosen.reset(token)
