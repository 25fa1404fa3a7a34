"""Writes the manual's table of native functions from the table of rules.

python tools/functions_page.py > docs/functions.md
"""

from __future__ import annotations

import builtins
import functools
import inspect
import math
import operator
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from vitrify.aliases import Survey
from vitrify.frontends.numpy.arithmetic.ufuncs import KERNELS, SCIPY_KERNELS
from vitrify.frontends.numpy.core.indexing import SUBSCRIPTED
from vitrify.frontends.numpy.core.registry import ATTRIBUTES, RULES, signature_of

_INTRODUCTION = """\
# Native functions

These calls compile to native code, under any alias. Any other call of NumPy or SciPy is a host
call: the real function runs on each call, so the result is the same and only speed and export
suffer. Decompositions, FFTs, sorting and random numbers are host calls whose result types are
known, so the code around them stays native.

A listed function is a host call too when it gets a dtype other than bool, an integer, float32,
float64, complex64 or complex128, a parameter from the last table, or a rare form such as
`order="A"` or `np.pad(..., mode="median")`. So is `np.broadcast_arrays` if a view that it
stretches is written, returned or passed to Python, and `np.einsum` with `optimize` unless its
operands are known to be in C order (and, for three or more, of known sizes). No argument is ever
ignored. Where `np.longlong` is another class than `np.int64`, it counts as another dtype.

This page is generated: `python tools/functions_page.py > docs/functions.md`.
"""
_REFUSALS = """\
## Refusals at run time

A program has one type for each result. Where a rare value would give another, or where NumPy leaves
the result unspecified, the run stops with a `StagingError` that names the line.

| Code | Refused when |
| --- | --- |
| `a ** n` on Python ints | `n` is negative. `a ** -n` has no such limit. |
| `a ** b` on Python floats | `a` is negative and `b` is a fraction, which gives a complex number. |
| `x ** p` | `p` is an array that may be broadcast, and has 0.5 where `x` has `-0.0` or `-inf`. |
| `np.sum` and the like, of a list that a loop fills | It is empty and not of float64. |
| `np.array` of such a list | The same, if it gives numbers or goes to other functions. |
| `np.copyto` | `where` does not broadcast, and the two arrays may be the same view. |
| `ufunc.at` | The array is read-only. |
| A write to a view from `np.broadcast_arrays` | The view is stretched, and NumPy would warn. |
| `np.cov`, `np.corrcoef` | Data or an `InputSpec` leaves open how many variables, and it is 1. |
| `np.histogram` | The number of edges is open and is less than two, or an edge is NaN. |
| `np.digitize` | A bin is NaN. |
| `np.searchsorted` of an array, `np.interp` | The table is out of order where a key falls. |
| A host call | Its result has another type than it had on ordinary values. |

Reading `x.base`, or `x.flags.owndata` of a new array, calling `x.resize` or `x.setflags`, and
setting `x.dtype`, `x.strides`, one of `x.flags` or a dtype's `names` are refused when the function
is compiled. So is a call while `np.seterr` or `np.errstate` asks for anything but "ignore" or
"warn".
"""
_DIFFERENCES = """\
## Known differences

These concern memory layout, where NumPy itself promises none. Values are the same. A layout shows
in `strides` and `flags`, and in whether a later `reshape` or `ravel` is a view.

- The stride of an axis of length 1, and the strides of an empty array, may differ. NumPy's
  documentation of `ndarray.flags` calls them arbitrary. They have no part in the flags or in
  whether a reshape is a view, and the first kind has none in any later layout. The second orders a
  sum, product or join that is not empty itself. That order may differ if the empty array is a
  slice of one that is not in C order, or is not in C order and leaves a branch or loop.
- On some platforms, NumPy writes the result of an operator over an unnamed operand of 256 KiB or
  more, whose layout the result then keeps. Compiled code always gives the layout that the ufunc
  gives. The two differ only if the operands have different orders, as in `a.T * 2 + b`.

These concern values in corner cases.

- NumPy leaves products of floats to its BLAS, which may skip a factor of zero. So where `np.dot`,
  `np.inner` or `np.tensordot` has an operand of one element that is 0, NumPy may give 0 for an
  infinity or NaN in the other. Compiled code gives NaN. The sign of a zero product may differ
  too, and so may which part of a complex product with an infinite factor is NaN.
- Where the count of `np.linspace(..., retstep=True)` is open and leaves no gap, the step is a NaN
  of the type that other steps have. NumPy gives a Python float.
- Reducing complex numbers that are all NaN with `np.fmax` or `np.fmin` gives NaN in both parts.
  NumPy gives the first of them.
- In `x[mask] = values`, where the mask is a shifted or reversed view of the Boolean array `x`
  itself, NumPy reads the mask while it writes. Compiled code reads the whole mask first.
- Native code does not notice if a function that stays Python makes its argument read-only, or
  writable, until the next call.
- A Boolean array that views bytes other than 0 and 1 has 1 for each of them once it is copied.
- Reference counts, `sys.getsizeof`, and the moment at which an object is freed may differ. So may
  the wording of an error, though not its type.
- NumPy calls writes unpredictable where elements of an array share memory, as `as_strided` can
  arrange. There, a write under a mask or `where=` may be undone by an element that is left out.
"""
_AREAS = {
    "ufuncs": "Ufuncs",
    "elementwise": "Elementwise and differences",
    "reductions": "Reductions",
    "statistics": "Statistics",
    "products": "Products and norms",
    "einsum": "Products and norms",
    "creation": "Creation and conversion",
    "ranges": "Ranges, grids and matrices",
    "shapes": "Views",
    "joining": "Joining, splitting and repeating",
    "searching": "Searching and selecting",
    "selection": "Searching and selecting",
    "signals": "Signals",
    "attributes": "Shapes and types",
    "iterators": "Iterators",
    "indexing": "Operators",
    "assignment": "Operators",
    "operators": "Operators",
    "scalars": "Scalars",
    "math_module": "The `math` module",
}
_NAMESPACES: dict[str, Any] = {
    "np.": np,
    "np.linalg.": np.linalg,
    "ndarray.": np.ndarray,
    "ufunc.": np.ufunc,
    "math.": math,
    "operator.": operator,
    "float.": float,
    "int.": int,
    "complex.": complex,
    "": builtins,
}


def native_functions() -> Iterator[tuple[str, Any]]:
    """Each public name of a callable that has a rule."""
    for prefix, namespace in _NAMESPACES.items():
        for name, member in sorted(vars(namespace).items()):
            if not name.startswith("_") and callable(member) and member in RULES:
                yield prefix + name, member


def _with_aliases(names: list[str]) -> str:
    """Each object once, under its recommended name, with its other names in brackets."""
    recommended = _recommended_names()
    groups: dict[str, list[str]] = defaultdict(list)
    for name in names:
        groups[recommended.get(name, name)].append(name)
    entries = []
    for best, group in groups.items():
        first, *others = sorted(group, key=lambda name: name != best)
        entries.append(f"`{first}` ({_code(others)})" if others else f"`{first}`")
    return ", ".join(entries)


@functools.cache
def _recommended_names() -> dict[str, str]:
    return {
        name.replace("numpy.", "np.", 1): group.recommended.replace("numpy.", "np.", 1)
        for group in Survey("numpy").groups()
        for name in (group.real, group.recommended, *group.others)
    }


def _area(function: Any) -> str:
    rule = RULES[function]
    return _AREAS[getattr(rule, "func", rule).__module__.rpartition(".")[2]]


def host_parameters(function: Any) -> list[str]:
    """The optional parameters of a NumPy function that its rule does not take."""
    theirs, ours = signature_of(function), signature_of(RULES[function])
    if theirs is None or ours is None:
        return []
    taken = ours.parameters
    if any(p.kind is inspect.Parameter.VAR_KEYWORD for p in taken.values()):
        return []
    optional = [p for p in theirs.parameters.values() if p.default is not p.empty]
    return [p.name for p in optional if p.name not in taken and p.kind is not p.POSITIONAL_ONLY]


def _code(names: Any) -> str:
    return ", ".join(f"`{name}`" for name in names)


def page() -> str:
    areas: dict[str, list[str]] = {title: [] for title in _AREAS.values()}
    left_out: dict[str, list[str]] = defaultdict(list)
    for name, function in native_functions():
        areas[_area(function)].append(name)
        if name.startswith("np.") and (parameters := host_parameters(function)):
            left_out[_code(parameters)].append("np.<any ufunc>" if function in KERNELS else name)
    areas["Ufuncs"] += [f"scipy.special.{name}" for name in SCIPY_KERNELS]
    areas["Attributes"] = [f"ndarray.{name}" for name in ATTRIBUTES if hasattr(np.ndarray, name)]
    areas["Subscripts"] = [
        f"np.{n}" for n, item in sorted(vars(np).items()) if id(item) in SUBSCRIPTED
    ]
    lines = [_INTRODUCTION, "| Area | Functions |", "| --- | --- |"]
    lines += [f"| {title} | {_with_aliases(names)} |" for title, names in areas.items()]
    lines += ["", _REFUSALS, _DIFFERENCES, "## Parameters that make a host call", ""]
    lines += ["| Parameters | Functions |", "| --- | --- |"]
    lines += [
        f"| {key} | {_code(dict.fromkeys(names))} |" for key, names in sorted(left_out.items())
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    print(page())
