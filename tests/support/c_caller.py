"""Calls an exported routine as its header describes it."""

import ctypes
import re
import subprocess

import numpy as np

DTYPES = {"double": "f8", "float": "f4", "float _Complex": "c8", "double _Complex": "c16"}


class Array(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("shape", ctypes.c_int64 * 8))


class CError(Exception):
    pass


class Routine:
    def __init__(self, program, folder, libraries=(), **options):
        program.to_c(folder / "routine", **options)
        self.header = (folder / "routine.h").read_text()
        link = ["cc", "-shared", "-Wl,-z,defs", "routine.o", "-o", "routine.so", "-lm", "-lpthread"]
        subprocess.run([*link, *libraries], cwd=folder, check=True)
        self.library = ctypes.CDLL(str(folder / "routine.so"))
        self.library.routine_error.restype = ctypes.c_char_p
        self.state = []
        if "routine_new" in self.header:
            self.library.routine_new.restype = ctypes.c_void_p
            self.state = [ctypes.c_void_p(self.library.routine_new())]
        self.arguments, self.results = [], []
        for name, kind, sizes, role in re.findall(r"\*   (\w+): ([\w ]+)(\S*), (.*)", self.header):
            is_array = re.search(rf"vitrify_array \*{name}\b", self.header)
            dtype = np.dtype(DTYPES.get(kind, kind.removesuffix("_t")))
            listed = self.results if "result" in role else self.arguments
            listed.append((dtype, sizes.count("[") if is_array else None))

    def __call__(self, *arguments):
        passed = [
            number(dtype)(x) if rank is None else ctypes.pointer(Array(x.ctypes.data, x.shape))
            for x, (dtype, rank) in zip(arguments, self.arguments, strict=True)
        ]
        places = [number(dtype)() if rank is None else Array() for dtype, rank in self.results]
        if code := self.library.routine(*self.state, *passed, *map(ctypes.pointer, places)):
            raise CError(self.library.routine_error(code).decode())
        return [taken(place, *kind) for place, kind in zip(places, self.results, strict=True)]


number = np.ctypeslib.as_ctypes_type


def taken(place, dtype, rank):
    if rank is None:
        return dtype.type(place.value)
    array = np.empty(place.shape[:rank], dtype)
    ctypes.memmove(array.ctypes.data, place.data, array.nbytes)
    ctypes.CDLL(None).free(ctypes.c_void_p(place.data))
    return array
