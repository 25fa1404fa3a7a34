"""A call that runs no Python: native code tests the probes and passes the arguments on.

One function serves every program. What it tests and calls is a list that it takes as its state:
the program, where to send a call that fails a probe and one whose arrays do not fit, a plan of
numbers, and the probes' objects.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from vitrify.backends.native import cpython, llvm
from vitrify.backends.native.llvm import I64, NULL, PTR, Function, Value
from vitrify.backends.native.runtime import QUICKLY_COMPILED
from vitrify.staging.probes import Probe, Slot

MOST_INPUTS = 16

_RUN, _OTHERWISE, _UNFIT, _PLAN, _OBJECTS = range(5)
_ARGUMENT_COUNT, _INPUT_COUNT, _PROBE_COUNT, _GIVES, _POSITIONS = range(5)
_SLOTS = _POSITIONS + MOST_INPUTS
_CELL_CONTENTS, _TUPLE_ITEMS = 16, tuple.__basicsize__  # byte offsets


class Gives(enum.IntEnum):
    NONE = 0
    FIRST = 1
    ALL = 2


def make_shortcut(
    run: Callable[..., Any],
    otherwise: Callable[..., Any],
    probes: Sequence[Probe],
    argument_count: int,
    positions: Sequence[int],
    gives: Gives,
) -> Callable[..., Any]:
    """`positions` say which argument each input of the program is."""
    plan = [argument_count, len(positions), len(probes), gives, *positions]
    plan += [0] * (_SLOTS - len(plan))
    objects: list[Any] = []
    for slot, owner, key, expected in probes:
        plan += [slot, key if slot in (Slot.ITEM, Slot.ARGUMENT) else 0]
        objects += [owner, key, expected]
    state = [run, otherwise, otherwise, np.array(plan, np.int64).tobytes(), *objects]
    return cpython.make_builtin("call", _library()["call"], state, takes_keywords=True)


def send_unfit_calls(shortcut: Any, to: Callable[..., Any]) -> None:
    shortcut.__self__[_UNFIT] = to


@functools.cache
def _library() -> llvm.Library:
    module = llvm.Module()
    _define(module.function("call", PTR, [PTR, PTR, I64, PTR], attributes=QUICKLY_COMPILED))
    library = llvm.compile_module(module, {})
    cpython.keep_forever(library)
    return library


def _define(f: Function) -> None:
    state, arguments, count, keywords = f.arguments
    items = cpython.field(f, PTR, state, cpython.LIST_ITEMS)

    def item(index: Any) -> Value:
        return f.load(PTR, f.element(PTR, items, index))

    plan = f.offset(item(_PLAN), cpython.BYTES_DATA)

    def number(index: Any) -> Value:
        return f.load(I64, f.element(I64, plan, index))

    def argument(position: Value) -> Value:
        return f.load(PTR, f.element(PTR, arguments, position))

    def pass_on(index: int) -> None:
        f.ret(f.call_external("PyObject_Vectorcall", PTR, item(index), arguments, count, keywords))

    declined = f.new_block("declined")

    def decline_if(condition: Value) -> None:
        with f.if_(condition, likely=False):
            f.jump(declined)

    decline_if((keywords != NULL) | (count != number(_ARGUMENT_COUNT)))
    with f.loop(number(_PROBE_COUNT)) as index:
        slot, position = (number(_SLOTS + 2 * index + part) for part in range(2))
        owner, key, expected = (item(_OBJECTS + 3 * index + part) for part in range(3))
        found = f.variable(PTR, NULL)
        readers: dict[Slot, Callable[[], Value]] = {
            Slot.ENTRY: lambda: f.call_external("PyDict_GetItem", PTR, owner, key),
            Slot.CODE: lambda: f.call_external("PyFunction_GetCode", PTR, owner),
            Slot.CALL: lambda: _identity_of_result(f, owner),
            Slot.ITEM: lambda: cpython.list_item(f, owner, position),
            Slot.CELL: lambda: cpython.field(f, PTR, owner, _CELL_CONTENTS),
            Slot.ARGUMENT: lambda: argument(position),
        }
        readers[Slot.NO_ENTRY] = lambda: f.select(readers[Slot.ENTRY]() == NULL, expected, NULL)
        done = f.new_block("read")
        for kind, read in readers.items():
            with f.if_(slot == int(kind)):
                found.set(read())
                f.jump(done)
        f.jump(done)
        f.block = done
        decline_if(found.get() != expected)

    inputs = f.alloca(PTR, MOST_INPUTS)
    with f.loop(number(_INPUT_COUNT)) as index:
        f.store(argument(number(_POSITIONS + index)), f.element(PTR, inputs, index))
    results = f.call_external(
        "PyObject_Vectorcall", PTR, item(_RUN), inputs, number(_INPUT_COUNT), NULL
    )
    with f.if_(results == cpython.singleton(f, "NotImplemented"), likely=False):
        cpython.drop(f, results)
        pass_on(_UNFIT)
    with f.if_((results == NULL) | (number(_GIVES) == int(Gives.ALL))):
        f.ret(results)
    given = f.variable(PTR, cpython.singleton(f, "None"))
    with f.if_(number(_GIVES) == int(Gives.FIRST)):
        given.set(cpython.field(f, PTR, results, _TUPLE_ITEMS))
    result = cpython.retain(f, given.get())
    cpython.drop(f, results)
    f.ret(result)

    with f.at(declined):
        pass_on(_OTHERWISE)


def _identity_of_result(f: Function, function: Value) -> Value:
    """The address is only compared. The function cannot fail, and its result outlives the call."""
    result = f.call_external("PyObject_CallNoArgs", PTR, function)
    cpython.drop(f, result)
    return result
