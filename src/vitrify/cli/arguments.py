"""`ARG...`: the words that stand for a function's arguments.

    f32[1000,8]   -2.5   {'w': f64[3], 'n': 2}   points.npy   steps=10
    torch.float32[2,?]   torch.tensor([[1, 2]])   batch.pt

Words are parsed and never executed, and the same words and seed give the same values.
"""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import typer

from vitrify import InputSpec
from vitrify.cli import tensors
from vitrify.cli.failures import InputError
from vitrify.ir.types import DTYPES, ArrayType, DType
from vitrify.lazy_dataclasses import lazy_dataclass

ArgumentWords = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="ARG",
        help="f32[1000,8] or torch.float32[1000,8] for seeded random values, a Python literal, "
        "or a .npy or .pt file. NAME=ARG passes a keyword.",
    ),
]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seeds random values.")]

TAKES_ARGUMENTS = {"ignore_unknown_options": True}
"""The context settings of a command with `ArgumentWords`, so that `-1` is not an option."""

RANDOM_BYTES_LIMIT = 2 * 2**30
RANDOM_INTEGERS_BELOW = 100

DTYPES_BY_NAME = {str(ArrayType(dtype, ())).removesuffix("[]"): dtype for dtype in DTYPES}

_ANY_SIZE = "__any_size__"
_CONSTANTS = {"inf": math.inf, "-inf": -math.inf, "nan": math.nan}
# `f32[]` and `f32[?,8]` are not Python. A string is matched so that it is left as it is.
_NOT_PYTHON = re.compile(r"""('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|(?<=\w)\[\]|\?""")
_FORMS = "an array like f32[1000,8], a Python literal (a string needs quotes) or a .npy file"


@lazy_dataclass(frozen=True)
class Call:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def parse_arguments(words: Sequence[str] | None, seed: int = 0, open_sizes: bool = False) -> Call:
    """With `open_sizes`, `f32[n,8]` gives an `InputSpec`, for commands that run nothing."""
    reader = _Reader(np.random.default_rng(seed), open_sizes)
    args: list[Any] = []
    kwargs: dict[str, Any] = {}
    for word in words or ():
        reject_option(word)
        name, text = _keyword_and_text(word)
        try:
            if name is None:
                args.append(reader.read(text))
            elif name in kwargs:
                raise ValueError(f"{name} is given twice")
            else:
                kwargs[name] = reader.read(text)
        except (ValueError, MemoryError) as error:
            raise InputError(f"argument {word!r}: {error}") from None
    return Call(tuple(args), kwargs)


def files_among(words: Sequence[str] | None) -> list[str]:
    texts = (_keyword_and_text(word)[1] for word in words or ())
    return [text for text in texts if text.lower().endswith((".npy", ".pt"))]


def _keyword_and_text(word: str) -> tuple[str | None, str]:
    name, equals, text = word.partition("=")
    return (name, text) if equals and name.isidentifier() else (None, word)


def reject_option(word: str) -> str:
    """The word, unless it is an unknown option that `TAKES_ARGUMENTS` has let through."""
    if re.match(r"--[a-zA-Z]|-[a-zA-Z]$", word):
        raise InputError(f"there is no option {word}; --help lists the options")
    return word


def _as_python(found: re.Match[str]) -> str:
    return found[1] or (_ANY_SIZE if found[0] == "?" else "[()]")


@lazy_dataclass
class _Reader:
    random: np.random.Generator
    open_sizes: bool
    bytes_made: int = 0

    def read(self, text: str) -> Any:
        if text.lower().endswith(".npy"):
            return _load_array(text)
        if text.lower().endswith(".pt"):
            return tensors.load_tensors(text)
        text = _NOT_PYTHON.sub(_as_python, text.strip())
        try:
            return self._evaluate(ast.parse(text, mode="eval").body)
        except (SyntaxError, TypeError, RecursionError):
            raise ValueError(f"expected {_FORMS}") from None

    def _evaluate(self, node: ast.expr | None) -> Any:
        match node:
            case ast.Subscript(ast.Name(name), sizes):
                return self._array(_dtype_named(name), sizes)
            case ast.Subscript(ast.Attribute(ast.Name("torch"), name), sizes):
                return self._array(tensors.dtype_named(name), sizes)
            case ast.Call(ast.Attribute(ast.Name("torch"), "tensor"), [values], []):
                return _tensor_of(self._evaluate(values))
            case ast.Tuple(items):
                return tuple(map(self._evaluate, items))
            case ast.List(items):
                return list(map(self._evaluate, items))
            case ast.Dict(keys, values):
                pairs = zip(keys, values, strict=True)
                return {self._evaluate(key): self._evaluate(value) for key, value in pairs}
            case ast.Name() | ast.UnaryOp() if ast.unparse(node) in _CONSTANTS:
                return _CONSTANTS[ast.unparse(node)]
        try:
            return ast.literal_eval(node or "")
        except ValueError:
            raise SyntaxError from None

    def _array(self, dtype: Any, sizes: ast.expr) -> Any:
        shape = list(map(self._size, sizes.elts if isinstance(sizes, ast.Tuple) else [sizes]))
        known = [size for size in shape if isinstance(size, int)]
        if known != shape:
            return InputSpec(shape, dtype)
        self.bytes_made += math.prod(known) * dtype.itemsize
        if self.bytes_made > RANDOM_BYTES_LIMIT:
            raise ValueError(
                f"too large: random arrays may take {RANDOM_BYTES_LIMIT // 2**30} GiB in all; "
                "use smaller sizes or a .npy file"
            )
        return random_values(self.random, tuple(known), dtype)

    def _size(self, node: ast.expr) -> int | str | None:
        match node:
            case ast.Constant(int(size)) if not isinstance(size, bool):
                return size
            case ast.Name(name) if self.open_sizes:
                return None if name == _ANY_SIZE else name
        written = ast.unparse(node).replace(_ANY_SIZE, "?")
        raise ValueError(f"the size {written} is not a whole number of 0 or more")


def _dtype_named(name: str) -> DType:
    if name not in DTYPES_BY_NAME:
        raise ValueError(f"{name} is not one of the dtypes {' '.join(DTYPES_BY_NAME)}")
    return DTYPES_BY_NAME[name]


def _tensor_of(values: Any) -> Any:
    torch = tensors.import_torch()
    try:
        return torch.tensor(values)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"torch.tensor does not take this: {error}") from None


def random_values(
    random: np.random.Generator,
    shape: tuple[int, ...],
    dtype: Any,
    integers_below: int = RANDOM_INTEGERS_BELOW,
) -> Any:
    """An array, or for a dtype of PyTorch's a tensor."""
    if not isinstance(dtype, np.dtype):
        array = random_values(random, shape, tensors.numpy_dtype(dtype), integers_below)
        return tensors.as_tensors(array).to(dtype)
    if dtype.kind in "fc":
        array = np.empty(shape, dtype)
        parts = array.reshape(-1).view(array.real.dtype)
        random.random(dtype=parts.dtype, out=parts)
        return array
    return random.integers(2 if dtype.kind == "b" else integers_below, size=shape, dtype=dtype)


def _load_array(filename: str) -> Any:
    try:
        with open(filename, "rb") as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    except OSError as error:
        raise ValueError(f"cannot read it: {error.strerror or error}") from None
    except Exception as error:  # A damaged header fails in whichever parser meets it first.
        raise ValueError(f"cannot load it as a .npy file: {error}") from None
