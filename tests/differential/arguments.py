"""The parameters of a generated function, and argument lists for them as source text.

All numbers are small multiples of a half, so that arithmetic on them is usually exact.
"""

from dataclasses import dataclass

import numpy as np

from differential.templates import CONTAINERS, Container

DTYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float32", "float64", "complex64", "complex128"),
)
USUAL_DTYPES = ("float64", "float64", "float32", "int64")
LAYOUTS = ("C", "C", "C", "F", "strided", "reversed")
SHAPES = (*["n"] * 6, *["nm"] * 4, "nn", "nn", "m", "mn", "n1", "2nm", "")
ALIASES = ("{}", "{}", "{}[::-1]", "{}.T", "{}[...]", "{}[1:]")


def sample(dtype, shape, layout="C", seed=0, special=False):
    """An array that is the same for the same arguments. `special` adds NaN and infinities."""
    rng = np.random.default_rng(seed)
    dtype = np.dtype(dtype)
    full = tuple(2 * size + 1 for size in shape) if layout == "strided" else shape
    values = rng.integers(-4, 7, full)
    if dtype.kind == "b":
        values = values > 0
    elif dtype.kind == "u":
        values = abs(values)
    elif dtype.kind == "c":
        values = values + 1j * rng.integers(-2, 3, full)
    elif dtype.kind == "f":
        values = values / 2
        if special:
            odd = rng.choice([np.nan, np.inf, -np.inf], full)
            values = np.where(rng.random(full) < 0.2, odd, values)
    array = np.array(values, dtype, order="F" if layout == "F" else "C")
    steps = {"strided": slice(1, None, 2), "reversed": slice(None, None, -1)}
    return array[(steps[layout],) * array.ndim] if layout in steps and shape else array


def any_dtype(rng, exportable):
    others = [dtype for dtype in DTYPES if not (exportable and "complex" in dtype)]
    return rng.choice(USUAL_DTYPES if rng.random() < 0.6 else others)


@dataclass
class Array:
    name: str
    dtype: str
    shape: str  # a letter or a digit for each axis
    layout: str
    special: bool

    def text(self, rng, sizes, unusual):
        shape = tuple(sizes[axis] if axis in sizes else int(axis) for axis in self.shape)
        layout = rng.choice(LAYOUTS) if unusual else self.layout
        special = ", special=True" if self.special else ""
        made = f"sample({self.dtype!r}, {shape}, {layout!r}, {rng.randrange(100)}{special})"
        return f"({self.name} := {made})"


@dataclass
class Alias:
    """An array that in some calls shares memory with an earlier one."""

    name: str
    original: Array
    view: str

    def text(self, rng, sizes, unusual):
        view = self.view.format(self.original.name)
        return view if rng.random() < 0.7 else f"np.flip({view}).copy()"


@dataclass
class Scalar:
    name: str
    kind: str

    def text(self, rng, sizes, unusual):
        if self.kind == "int":
            return str(rng.choice([-1, 0, 1, 1, 2, 2, 3, 4]))
        if self.kind == "float":
            return str(rng.randint(-4, 6) / 2)
        if self.kind == "bool":
            return str(rng.random() < 0.5)
        return f"np.{self.kind}({rng.randint(0, 4)})"


@dataclass
class Holder:
    """A container or object of Python's, whose items are like `item`."""

    name: str
    kind: Container
    item: int | float

    def text(self, rng, sizes, unusual):
        return rng.choice(self.kind.starts.split("; ")).format(e=self.item * rng.randint(-2, 3))


def choose_parameters(rng, exportable):
    """The inputs of an exported model are real, separate and in C order."""
    special = rng.random() < 0.08
    arrays = []
    for name in "xyz"[: rng.choice([1, 1, 2, 2, 3])]:
        dtype = arrays[0].dtype if arrays and rng.random() < 0.5 else any_dtype(rng, exportable)
        shape = rng.choice(SHAPES if arrays else SHAPES[:-1])
        layout = "C" if exportable else rng.choice(LAYOUTS)
        arrays.append(Array(name, dtype, shape, layout, special))
    parameters = list(arrays)
    if rng.random() < 0.25 and not exportable:
        parameters.append(Alias("alias", arrays[0], rng.choice(ALIASES)))
    for name in "kq"[: rng.choice([0, 1, 1, 2])]:
        kind = rng.choice(
            ["int", "int", "int", "float", "float", "bool", any_dtype(rng, exportable)]
        )
        parameters.append(Scalar(name, kind))
    for name in ("given", "other")[: 0 if exportable else rng.choice([0, 0, 0, 1, 1, 2])]:
        parameters.append(Holder(name, rng.choice(CONTAINERS), rng.choice([1, 0.5])))
    return parameters


def argument_list(rng, parameters, n, m, unusual=False):
    """A tuple display. An `unusual` one has other layouts, and so may need another program."""
    texts = [parameter.text(rng, {"n": n, "m": m}, unusual) for parameter in parameters]
    return f"({', '.join(texts)},)"


def choose_calls(rng, parameters, exportable):
    """Sizes that change, so that they are left open, and then the sizes that need care."""
    first, second = rng.sample(range(2, 7), 2), rng.sample(range(2, 10), 2)
    calls = [argument_list(rng, parameters, *sizes) for sizes in (first, second, second)]
    edge = rng.choice([0, 1, 1, 2, 3]), rng.choice([0, 1, 1, 2, 3])
    unusual = rng.random() < 0.15 and not exportable
    return [*calls, argument_list(rng, parameters, *edge, unusual)]


def choose_long_call(rng, parameters, makes_matrices):
    """Long enough for vector loops, blocked sums, BLAS and threads."""
    is_flat = all(len(p.shape) < 2 for p in parameters if isinstance(p, Array))
    large = (70_001, 9) if is_flat and not makes_matrices else (301, 263)
    return argument_list(rng, parameters, *rng.choice([(37, 19), (17, 67), large]))
