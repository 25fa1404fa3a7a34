"""Calls an exported object file in this process, as its header tells a C program to."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.ctypeslib import as_ctypes_type

from vitrify.backends.native import llvm
from vitrify.backends.native.linalg import blas, lapack
from vitrify.backends.native.standalone.interface import MOST_AXES, Interface
from vitrify.backends.native.standalone.preparation import prepare
from vitrify.ir import ArrayType, Graph, NumericType
from vitrify.signature.ports import Ports


def library_symbols() -> dict[str, int]:
    """NumPy's own BLAS stands in for the caller's."""
    found = blas.find()
    return {
        f"c{name}": at for name, at in (found.symbols if found else {}).items()
    } | lapack.symbols()


class _Array(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("shape", ctypes.c_int64 * MOST_AXES))


class Routine:
    """It has one state, for as long as the process lasts."""

    def __init__(self, image: bytes, name: str, graph: Graph, ports: Ports) -> None:
        self.ports = ports
        self.interface = Interface(prepare(graph, ports, [True] * len(ports.inputs)), ports)
        names = [name, f"{name}_error", *[f"{name}_new"] * bool(self.interface.kept)]
        self.library = llvm.link(image, names, library_symbols())
        run, explain, *new = (self.library[each] for each in names)
        self.run = ctypes.CFUNCTYPE(ctypes.c_int)(run)
        self.explain = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_int)(explain)
        self.state = [ctypes.c_void_p(ctypes.CFUNCTYPE(ctypes.c_void_p)(each)()) for each in new]

    def __call__(self, inputs: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """The results, and the arguments as they end up, by the names of the program's inputs."""
        passed, finals = list[Any](), {}
        for each in self.interface.arguments:
            name = self.ports.inputs[each.position].name
            finals[name] = value = np.require(inputs[name], each.type.dtype, ("C", "A"))
            if isinstance(each.type, ArrayType):
                passed.append(ctypes.pointer(_Array(value.ctypes.data, value.shape)))
            else:
                passed.append(as_ctypes_type(value.dtype)(value.item()))
        kinds = [each.type for each in self.interface.results]
        places = [
            _Array() if isinstance(x, ArrayType) else as_ctypes_type(x.dtype)() for x in kinds
        ]
        if code := self.run(*self.state, *passed, *map(ctypes.pointer, places)):
            raise RuntimeError(self.explain(code).decode())
        return list(map(_taken, places, kinds)), finals


def _taken(place: Any, kind: NumericType) -> Any:
    if not isinstance(kind, ArrayType):
        return np.asarray(place.value, kind.dtype)
    array = np.empty(place.shape[: len(kind.shape)], kind.dtype)
    ctypes.memmove(array.ctypes.data, place.data, array.nbytes)
    ctypes.CDLL(None).free(ctypes.c_void_p(place.data))
    return array
