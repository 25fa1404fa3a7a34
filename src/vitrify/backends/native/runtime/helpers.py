"""Small functions that a module defines the first time it calls them."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps

from vitrify.backends.native.llvm import (
    BOOL,
    I32,
    I64,
    NULL,
    PTR,
    VOID,
    Function,
    Operand,
    Type,
    Value,
    define_helper,
)
from vitrify.backends.native.runtime import cpython

Definition = Callable[..., Value | None]


def helper(
    result: Type, *parameters: Type, attributes: str = "noinline"
) -> Callable[[Definition], Callable[..., Value]]:
    """Turns `body(f, *arguments)`, which emits a function, into a function that emits its call."""

    def decorate(body: Definition) -> Callable[..., Value]:
        def define(f: Function) -> None:
            f.ret(body(f, *f.arguments))

        @wraps(body)
        def call(f: Function, *arguments: Operand) -> Value:
            name = body.__name__
            callee = define_helper(
                f.module, name, result, parameters, define, attributes=attributes
            )
            return f.call(callee, *arguments)

        return call

    return decorate


# Optimising code that runs once, on the way out, would only cost compile time.
_COLD = "noinline cold optnone"
# The same goes for code whose few instructions are nothing beside the work that it manages.
QUICKLY_COMPILED = "noinline optnone"


@helper(PTR, PTR, I32, PTR, PTR, I32)
def new_ndarray(
    f: Function, dtype: Value, rank: Value, sizes: Value, data: Value, flags: Value
) -> Value:
    """Strides follow the sizes. With no data, NumPy checks the sizes and allocates."""
    strides = sizes + 8 * f.cast(rank, I64)
    kind = f.module.external("PyArray_Type")
    arguments = (kind, cpython.retain(f, dtype), rank, sizes, strides, data, flags, NULL)
    return f.call_external("PyArray_NewFromDescr", PTR, *arguments)


@helper(VOID, attributes=QUICKLY_COMPILED)
def do_nothing(f: Function) -> None:
    """A call that LLVM keeps."""
    f.emit(VOID, 'call void asm sideeffect "", ""()')


def throw(f: Function, error: Value) -> None:
    """Makes a borrowed exception the pending one, keeping its traceback."""
    f.call_external(
        "PyErr_SetObject", VOID, cpython.field(f, PTR, error, cpython.OBJECT_TYPE), error
    )


def _throw_answer(f: Function, function: Value, argument: Value) -> Value:
    """Raises `function(argument)` unless that is None. Steals the argument."""
    error = f.call_external("PyObject_CallOneArg", PTR, function, argument)
    cpython.drop(f, argument)
    raised = error != cpython.singleton(f, "None")
    with f.if_(raised & (error != NULL)):
        throw(f, error)
    cpython.drop(f, error)
    return raised


@helper(BOOL, PTR, PTR, I64, attributes=_COLD)
def raise_from(f: Function, site: Value, details: Value, size: Value) -> Value:
    """Says whether an error is now pending."""
    packed = f.call_external("PyBytes_FromStringAndSize", PTR, details, size)
    with f.if_(packed == NULL):
        f.ret(1)
    return _throw_answer(f, site, packed)


@helper(PTR, attributes=_COLD)
def catch(f: Function) -> Value:
    """Takes the pending exception, as a new reference."""
    kind, error, traceback = (f.variable(PTR) for _ in range(3))
    for name in ("PyErr_Fetch", "PyErr_NormalizeException"):
        f.call_external(name, VOID, kind.address, error.address, traceback.address)
    with f.if_(traceback.get() != NULL):
        f.call_external("PyException_SetTraceback", I32, error.get(), traceback.get())
    cpython.drop(f, kind.get())
    cpython.drop(f, traceback.get())
    return error.get()


@helper(VOID, PTR, attributes=_COLD)
def amend_error(f: Function, amend: Value) -> None:
    _throw_answer(f, amend, catch(f))
