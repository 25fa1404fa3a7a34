"""A call that runs no Python: native code tests the probes and passes the arguments on.

One function serves every program. What it tests and calls is a list that it takes as its state:
the program, where to send a call that fails a probe and one whose arrays do not fit, a plan of
numbers, and the probes' objects. What the probes find is owned until the call ends, since another
thread may rebind it meanwhile.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from vitrify.backends.native import llvm
from vitrify.backends.native.entry.probing import KEEP, REGISTERS, NoProbe, Probing, Slot
from vitrify.backends.native.llvm import (
    I32,
    I64,
    NULL,
    PTR,
    VOID,
    Function,
    Value,
    define_function,
)
from vitrify.backends.native.runtime import cpython, helpers
from vitrify.backends.native.runtime.helpers import QUICKLY_COMPILED
from vitrify.errors import StagingError
from vitrify.signature.guards import Signature
from vitrify.signature.markers import UNBOUND

_RUN, _OTHERWISE, _UNFIT, _PLAN, _SWITCH, _MISSING, _REFUSAL, _TAKE_OVER, _CONSTANTS = range(9)
_ARGUMENT_COUNT, _INPUT_COUNT, _STEP_COUNT, _GIVES, _INPUTS = range(5)
_STEPS = _INPUTS + REGISTERS
_FIRST_OWNING = int(Slot.CALL)


class Gives(enum.IntEnum):
    NONE = 0
    FIRST = 1
    ALL = 2
    AS_IT_IS = 3  # There is no program, and `run` is Python that takes the call's own arguments.


def make_shortcut(
    run: Callable[..., Any],
    otherwise: Callable[..., Any],
    switch: list[bool],
    signature: Signature,
    gives: Gives,
    take_over: Callable[..., Any] | None,
) -> Callable[..., Any] | None:
    """It runs the program while `switch[0]` is true. None if the guards have no probes.

    If the run is refused, `take_over(refusal, *args)` gives the result.
    """
    try:
        probing = Probing(signature)
    except NoProbe:
        return None
    plan = [probing.arguments, len(probing.inputs), len(probing.steps), gives, *probing.inputs]
    plan += [0] * (_STEPS - len(plan)) + [number for step in probing.steps for number in step]
    state = [run, otherwise, otherwise, np.array(plan, np.int64).tobytes(), switch, UNBOUND]
    state += [StagingError if take_over else (), take_over, *probing.constants]
    return cpython.make_builtin("call", _library()["call"], state, takes_keywords=True)


def send_unfit_calls(shortcut: Any, to: Callable[..., Any]) -> None:
    shortcut.__self__[_UNFIT] = to


@functools.cache
def _library() -> llvm.Library:
    module = llvm.Module()
    _Call(
        define_function(module, "call", PTR, [PTR, PTR, I64, PTR], attributes=QUICKLY_COMPILED)
    ).define()
    library = llvm.compile_module(module, {})
    cpython.keep_forever(library)
    return library


class _Call:
    def __init__(self, f: Function) -> None:
        self.f = f
        state, self.arguments, self.count, self.keywords = f.arguments
        self.items = cpython.field(f, PTR, state, cpython.LIST_ITEMS)
        self.plan = f.offset(self.item(_PLAN), cpython.BYTES_DATA)
        self.registers, self.filled = f.alloca(PTR, REGISTERS), f.variable(I64, self.count)
        self.declined = f.new_block("declined")

    def item(self, index: Value | int) -> Value:
        return self.f.load(PTR, self.f.element(PTR, self.items, index))

    def number(self, index: Value | int) -> Value:
        return self.f.load(I64, self.f.element(I64, self.plan, index))

    def operand(self, place: Value) -> Value:
        f = self.f
        constant = self.items + 8 * (place + (_CONSTANTS - REGISTERS))
        found = f.select(place < REGISTERS, self.registers + 8 * place, constant)
        return f.load(PTR, f.select(place < self.count, self.arguments + 8 * place, found))

    def decline_if(self, condition: Value) -> None:
        with self.f.if_(condition, likely=False):
            self.f.jump(self.declined)

    def release(self) -> None:
        with self.f.loop(self.filled.get(), start=self.count) as place:
            cpython.drop(self.f, self.f.load(PTR, self.registers + 8 * place))

    def pass_on(self, index: int) -> None:
        passed = self.item(index), self.arguments, self.count, self.keywords
        self.f.ret(self.f.call_external("PyObject_Vectorcall", PTR, *passed))

    def take_over(self, refusal: Value) -> None:
        f = self.f
        bound = f.call_external("PyMethod_New", PTR, self.item(_TAKE_OVER), refusal)
        cpython.drop(f, refusal)
        with f.if_(bound == NULL):
            f.ret(NULL)
        passed = bound, self.arguments, self.count, self.keywords
        result = f.call_external("PyObject_Vectorcall", PTR, *passed)
        cpython.drop(f, bound)
        f.ret(result)

    def define(self) -> None:
        f = self.f
        is_off = cpython.list_item(f, self.item(_SWITCH), llvm.const(I64, 0)) != cpython.singleton(
            f, "True"
        )
        self.decline_if(
            is_off | (self.keywords != NULL) | (self.count != self.number(_ARGUMENT_COUNT))
        )
        with f.loop(self.number(_STEP_COUNT)) as index:
            self.probe(*(self.number(_STEPS + 4 * index + part) for part in range(4)))
        with f.if_(self.number(_GIVES) == int(Gives.AS_IT_IS), likely=False):
            self.release()
            self.pass_on(_RUN)
        self.run()
        with f.at(self.declined):
            self.release()
            self.pass_on(_OTHERWISE)

    def probe(self, slot: Value, owner: Value, key: Value, expected: Value) -> None:
        f = self.f
        found = self.read(slot, self.operand(owner), self.operand(key))
        with f.if_(found == NULL, likely=False):
            self.give_up()
        kept, tested = f.if_else(expected == KEEP)
        with kept:
            with f.if_(slot < _FIRST_OWNING):
                cpython.retain(f, found)
            f.store(found, self.registers + 8 * self.filled.get())
            self.filled.set(self.filled.get() + 1)
        with tested:
            differs = found != self.operand(expected)
            with f.if_(slot >= _FIRST_OWNING):
                cpython.drop(f, found)
            self.decline_if(differs)

    def give_up(self) -> None:
        """A probe found nothing. An interrupt, which a key's `__hash__` may meet, is passed on."""
        f = self.f
        ordinary = f.load(PTR, f.module.external("PyExc_Exception"))
        is_ordinary = f.call_external("PyErr_ExceptionMatches", I32, ordinary) != 0
        with f.if_((f.call_external("PyErr_Occurred", PTR) != NULL) & ~is_ordinary):
            self.release()
            f.ret(NULL)
        f.call_external("PyErr_Clear", VOID)
        f.jump(self.declined)

    def read(self, slot: Value, owner: Value, key: Value) -> Value:
        """An object, or null. From `_FIRST_OWNING` on it is a new reference."""
        f = self.f
        call, kind = f.call_external, cpython.field(f, PTR, owner, cpython.OBJECT_TYPE)

        def entry() -> Value:
            self.decline_if(kind != f.module.external("PyDict_Type"))
            return call("PyDict_GetItemWithError", PTR, owner, key)

        def no_entry() -> Value:
            is_absent = (entry() == NULL) & (call("PyErr_Occurred", PTR) == NULL)
            return f.select(is_absent, self.item(_MISSING), NULL)

        readers: dict[Slot, Callable[[], Value]] = {
            Slot.ENTRY: entry,
            Slot.NO_ENTRY: no_entry,
            Slot.ITSELF: lambda: owner,
            Slot.CLASS: lambda: kind,
            Slot.CELL: lambda: cpython.field(f, PTR, owner, cpython.CELL_CONTENTS),
            Slot.CODE: lambda: call("PyFunction_GetCode", PTR, owner),
            Slot.CALL: lambda: call("PyObject_CallNoArgs", PTR, owner),
            Slot.APPLY: lambda: call("PyObject_CallOneArg", PTR, key, owner),
            Slot.ITEM: lambda: call("PyObject_GetItem", PTR, owner, key),
            Slot.ATTRIBUTE: lambda: call("PyObject_GenericGetAttr", PTR, owner, key),
        }
        found, done = f.variable(PTR, NULL), f.new_block("read")
        for case, read in readers.items():
            with f.if_(slot == int(case)):
                found.set(read())
                f.jump(done)
        f.jump(done)
        f.block = done
        return found.get()

    def run(self) -> None:
        f, count, gives = self.f, self.number(_INPUT_COUNT), self.number(_GIVES)
        inputs = f.alloca(PTR, REGISTERS)
        with f.loop(count) as index:
            f.store(self.operand(self.number(_INPUTS + index)), f.element(PTR, inputs, index))
        results = f.call_external("PyObject_Vectorcall", PTR, self.item(_RUN), inputs, count, NULL)
        self.release()
        with f.if_(results == cpython.singleton(f, "NotImplemented"), likely=False):
            cpython.drop(f, results)
            self.pass_on(_UNFIT)
        with f.if_(results == NULL, likely=False):
            with f.if_(f.call_external("PyErr_ExceptionMatches", I32, self.item(_REFUSAL)) == 0):
                f.ret(NULL)
            self.take_over(helpers.catch(f))
        with f.if_(gives == int(Gives.ALL)):
            f.ret(results)
        given = f.variable(PTR, cpython.singleton(f, "None"))
        with f.if_(gives == int(Gives.FIRST)):
            given.set(cpython.field(f, PTR, results, cpython.TUPLE_ITEMS))
        result = cpython.retain(f, given.get())
        cpython.drop(f, results)
        f.ret(result)
