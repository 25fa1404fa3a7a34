"""Between numbers and what holds them in another form: strings, and the bytes of records."""

from __future__ import annotations

from typing import Any

import numpy as np

from vitrify.ir import OBJECT, ArrayType, DType, Effect, ObjectType, ScalarType, Value
from vitrify.ops.rules import array, numeric, primitive, require, scalar

CODE, BYTE = np.dtype(np.uint32), np.dtype(np.uint8)
NO_ROOM = "these bytes hold no such number"
_ENCODING = "utf-32-le", "surrogatepass"


def _text_codes(text: str | None) -> Any:
    """An undefined string has none."""
    return np.frombuffer(str.encode("" if text is None else text, *_ENCODING), CODE).copy()


@primitive("text_codes", _text_codes)
def TEXT_CODES(text: Value) -> ArrayType:
    """A new array of a string's code points."""
    require(text.type == OBJECT, "a string is an object")
    return ArrayType(CODE, (None,))


@primitive("text_of", lambda codes: np.asarray(codes).tobytes().decode(*_ENCODING), Effect.READS)
def TEXT_OF(codes: Value) -> ObjectType:
    """The string of one code point, or of a vector of them."""
    require(numeric(codes).dtype == CODE and len(numeric(codes).shape) < 2, "expected code points")
    return OBJECT


def _require_bytes(raw: Value) -> None:
    require(array(raw).dtype == BYTE and len(array(raw).shape) == 1, "expected a vector of bytes")


def _place(raw: Any, offset: int, dtype: DType) -> Any:
    if (raw.strides != (1,) and len(raw) > 1) or offset + dtype.itemsize > len(raw):
        raise ValueError(NO_ROOM)
    return raw[offset : offset + dtype.itemsize].view(dtype)


@primitive("decode", lambda raw, offset, dtype: _place(raw, offset, dtype)[0], Effect.READS)
def DECODE(raw: Value, offset: int, dtype: DType) -> ScalarType:
    """The number at an offset in adjacent bytes. It need not be aligned."""
    _require_bytes(raw)
    return ScalarType(dtype)


def _encode(raw: Any, value: Any, offset: int) -> None:
    _place(raw, offset, value.dtype)[0] = value


@primitive("encode", _encode, Effect.WRITES, raises=True)
def ENCODE(raw: Value, value: Value, offset: int) -> tuple[()]:
    _require_bytes(raw)
    require(not scalar(value).python, "expected a scalar of NumPy's")
    return ()
