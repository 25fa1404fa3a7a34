"""Writes the manual's tables of functions from the front end's rules and the library table.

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
from vitrify.backends.native.library.forms import FORMS
from vitrify.backends.onnx import library_calls as onnx_calls
from vitrify.frontends.numpy.arithmetic.ufuncs import KERNELS, SCIPY_KERNELS
from vitrify.frontends.numpy.core.indexing import SUBSCRIPTED
from vitrify.frontends.numpy.core.registry import ATTRIBUTES, RULES
from vitrify.frontends.numpy.numerics.special import SPECIAL_RULES
from vitrify.library_calls import ROWS, signature_of
from vitrify.transforms.compositions import FOR_ONNX

_INTRODUCTION = """\
# Native functions

These calls compile to native code, under any alias. Any other call of NumPy or SciPy is a host
call: the real function runs on each call, so the result is the same and only speed and export
suffer. For [many host calls](#host-calls) the result's type is known, so the code around them stays
native. What may differ from eager, or be refused at run time, is in [one list](differences.md).

A listed function is a host call too when it gets a dtype other than bool, an integer, float32,
float64, complex64 or complex128, a parameter from the second table, or a rare form such as
`order="A"` or `np.pad(..., mode="median")`. So is `np.broadcast_arrays` if a view that it
stretches is written, returned or passed to Python, and `np.einsum` with `optimize` unless its
operands are known to be in C order (and, for three or more, of known sizes). No argument is ever
ignored. Where `np.longlong` is another class than `np.int64`, it counts as another dtype.

This page is generated: `python tools/functions_page.py > docs/functions.md`.
"""
_HOST_CALLS = """\
## Host calls

These stay calls in the program, but [usually run no Python](native.md#library-calls). The functions
of `np.random` are a `RandomState`'s, and those of `random` a `Random`'s.

{native}
- In a loop, any ufunc of NumPy or `scipy.special`.

These export to ONNX: {onnx}.

The result of any ufunc, and of each function below, has a type that follows from the types of its
arguments. Any other result is opaque, and what uses it is a host call too. So is a result that
values could give another type, such as that of `np.linalg.eig`, and the result of a rare keyword or
dtype. A saved program can call those in the second column.

A few give another type for an empty array, which is refused if the size was left open:
`np.nanpercentile` and `np.nanquantile` with several levels, `fftconvolve`, `oaconvolve`, Euclidean
distances, and `scipy.linalg`'s `norm`, Toeplitz and circulant solvers, and stacks of matrices.

| Module | Typed, and can be saved | Typed |
| --- | --- | --- |"""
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


def _host_calls() -> list[str]:
    owners = defaultdict(list)
    for owner, _, member in sorted(name.rpartition(".") for name in FORMS):
        owners[owner].append(member)
    text = _HOST_CALLS.format(
        native="\n".join(f"- Of `{owner}`: {_code(names)}." for owner, names in owners.items()),
        onnx=_code([*(row.name for row in onnx_calls.FORMS), *FOR_ONNX]),
    )
    columns: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for row in ROWS.values():
        if row.rule and row.module.startswith(("numpy", "scipy", "random", "math", "cmath")):
            columns[row.name.rpartition(".")[0]][not row.is_saved].append(row.member)
    return [text] + [
        f"| `{module}` | {_code(sorted(saved))} | {_code(sorted(others))} |"
        for module, (saved, others) in sorted(columns.items())
    ]


def page() -> str:
    areas: dict[str, list[str]] = {title: [] for title in _AREAS.values()}
    left_out: dict[str, list[str]] = defaultdict(list)
    for name, function in native_functions():
        areas[_area(function)].append(name)
        if name.startswith("np.") and (parameters := host_parameters(function)):
            left_out[_code(parameters)].append("np.<any ufunc>" if function in KERNELS else name)
    areas["Ufuncs"] += [f"scipy.special.{name}" for name in SCIPY_KERNELS]
    areas["Reductions"] += [f"scipy.special.{name}" for name in SPECIAL_RULES]
    areas["Attributes"] = [f"ndarray.{name}" for name in ATTRIBUTES if hasattr(np.ndarray, name)]
    areas["Subscripts"] = [
        f"np.{n}" for n, item in sorted(vars(np).items()) if id(item) in SUBSCRIPTED
    ]
    lines = [_INTRODUCTION, "| Area | Functions |", "| --- | --- |"]
    lines += [f"| {title} | {_with_aliases(names)} |" for title, names in areas.items()]
    lines += ["", "## Parameters that make a host call", ""]
    lines += ["| Parameters | Functions |", "| --- | --- |"]
    lines += [
        f"| {key} | {_code(dict.fromkeys(names))} |" for key, names in sorted(left_out.items())
    ]
    return "\n".join([*lines, "", *_host_calls()])


if __name__ == "__main__":
    print(page())
