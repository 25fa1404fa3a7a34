"""Where NumPy's random generators keep their state, and the C functions that draw from it.

The places are found in a generator of our own, so a NumPy that keeps them otherwise gives None.
"""

from __future__ import annotations

import ctypes
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from vitrify.backends.native.llvm import Module
from vitrify.backends.native.runtime import cpython

# Byte offsets in `bitgen_t` (numpy/random/bitgen.h), and in the legacy `aug_bitgen_t`.
NEXT_UINT32, NEXT_DOUBLE, _BITGEN_BYTES = 16, 24, 40
HAS_SPARE_NORMAL, SPARE_NORMAL = 8, 16

_WORD = 8
_DISTRIBUTIONS = """beta bounded_uint64_fill chisquare exponential gamma geometric gumbel interval
laplace logistic lognormal normal poisson rayleigh standard_exponential standard_normal standard_t
uniform"""
_FUNCTIONS = [f"random_{name}" for name in _DISTRIBUTIONS.split()]


class Places(NamedTuple):
    """Byte offsets in a generator. `held` is one in its lock, of a word that is 0 if it is free."""

    bitgen: int
    lock: int
    lock_class: type
    held: int
    legacy: int | None


def _words(thing: object) -> list[int]:
    return list((ctypes.c_uint64 * (type(thing).__basicsize__ // _WORD)).from_address(id(thing)))


@cache
def _symbols() -> dict[str, int]:
    """NumPy exports these for extensions that use CFFI."""
    library = ctypes.CDLL(np.random._generator.__file__)
    found = {name: getattr(library, name) for name in _FUNCTIONS if hasattr(library, name)}
    return {name: ctypes.cast(at, ctypes.c_void_p).value or 0 for name, at in found.items()}


def symbols_for(module: Module) -> dict[str, int]:
    return _symbols() if any(map(module.declares, _FUNCTIONS)) else {}


@cache
def places_in(kind: type) -> Places | None:
    bits = np.random.PCG64(0)
    generator, lock = kind(bits), bits.lock
    free = _words(lock)
    with lock:
        held = _words(lock)
    signs = [at for at in range(2, len(free)) if held[at] and not free[at]]
    bitgen = ctypes.string_at(cpython.capsule_pointer(bits.capsule, b"BitGenerator"), _BITGEN_BYTES)
    start, words = (
        ctypes.string_at(id(generator), kind.__basicsize__).find(bitgen),
        _words(generator),
    )
    if start < 0 or id(lock) not in words or not signs or len(_symbols()) < len(_FUNCTIONS):
        return None
    legacy = _legacy_state(generator, id(generator) + start)
    return Places(start, _WORD * words.index(id(lock)), type(lock), _WORD * signs[0], legacy)


def _legacy_state(generator: Any, bitgen: int) -> int | None:
    """A `RandomState` makes normal numbers in pairs, and keeps the second after `&bitgen`."""
    if bitgen not in (words := _words(generator)):
        return None
    start = _WORD * words.index(bitgen)
    generator.standard_normal()
    has_spare = ctypes.c_int.from_address(id(generator) + start + HAS_SPARE_NORMAL).value
    spare = ctypes.c_double.from_address(id(generator) + start + SPARE_NORMAL).value
    return start if has_spare == 1 and spare == generator.standard_normal() else None
