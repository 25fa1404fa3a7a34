"""Lowers a region in a function of its own. What it uses of the code around it comes in a table.

The table is filled last, once the region has shown what it needs.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from vitrify.backends.native.llvm import NULL, PTR, Callee, Type, Value, define_function
from vitrify.backends.native.lowering.walker import Lowering
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values.arrays import Array, Tensor
from vitrify.backends.native.values.boxing import Native
from vitrify.ir import Value as Named

_STACK_BYTES = 4096


class Outlined:
    """The function takes the run record, the table, and then its own `arguments`.

    With `is_shared`, other threads run it too, so it counts no references to the arrays around it.
    """

    def __init__(
        self,
        outer: Lowering,
        result: Type,
        parameters: Sequence[Type],
        *,
        is_shared: bool = False,
    ) -> None:
        module = outer.f.module
        self.outer, self.is_shared = outer, is_shared
        name = f"region.{len(module.functions)}"
        self.f = define_function(module, name, result, [PTR, PTR, *parameters], internal=True)
        run, self.table, *self.arguments = self.f.arguments
        self._imports: dict[str, tuple[Value, Value]] = {}
        self._entry = self.f.block
        self.f.block = self._start = self.f.new_block("start")
        self._slots, self._scratch = (Value(PTR, name, self.f) for name in ("%slots", "%scratch"))
        constants = self.imported(outer.frame.table)
        self.frame: Frame = type(outer.frame)(
            self.f, constants, run, self._slots, self._scratch, outer.frame
        )
        self.frame.may_be_worker |= is_shared
        self.frame.stack_bytes_left = _STACK_BYTES if is_shared else _STACK_BYTES // 16
        self.lowering = outer.within(self.frame, _Imports(self))

    @property
    def callee(self) -> Callee:
        return self.f.callee

    def imported(self, value: Value) -> Value:
        if value.constant is not None or value.ref.startswith("@"):
            return value
        if value.ref not in self._imports:
            with self.f.at(self._entry):
                place = self.table + 8 * len(self._imports)
                self._imports[value.ref] = value, self.f.load(value.type, place)
            if value.type.is_signed and value.type.bits == 64:
                self.frame.ranges.note(
                    self._imports[value.ref][1], *self.outer.frame.ranges.of(value)
                )
        return Value(value.type, self._imports[value.ref][1].ref, self.f)

    def _rebuilt(self, part: Any) -> Any:
        if isinstance(part, Value):
            return self.imported(part)
        if isinstance(part, Array) and self.is_shared:
            part = dataclasses.replace(part, owner=NULL)
        if isinstance(part, Tensor):
            parts = {field.name: getattr(part, field.name) for field in dataclasses.fields(part)}
            return type(part)(**{name: self._rebuilt(each) for name, each in parts.items()})
        if isinstance(part, tuple):
            items = map(self._rebuilt, part)
            return type(part)(*items) if hasattr(part, "_fields") else tuple(items)
        return part

    def native_of(self, value: Named) -> Native:
        native: Native = self._rebuilt(self.outer.native_of(value))
        return native

    def release_all(self) -> None:
        self.frame.release_since(0)

    def finish(self) -> Value:
        """Ends the function, whose failure block the caller has ended. Gives the filled table."""
        f, frame, outer = self.f, self.frame, self.outer.f
        f.alloca(PTR, max(frame.slot_count, 1), ref=self._slots.ref)
        f.alloca(PTR, frame.scratch_words, ref=self._scratch.ref)
        with f.at(self._entry):
            f.memset(self._slots, 0, 8 * frame.slot_count)
            f.jump(self._start)
        table = outer.alloca(PTR, len(self._imports))
        for position, (value, _) in enumerate(self._imports.values()):
            outer.store(value, table + 8 * position)
        return table


class _Imports(dict[Named, Native]):
    def __init__(self, outlined: Outlined) -> None:
        self.outlined = outlined

    def __missing__(self, value: Named) -> Native:
        self[value] = self.outlined.native_of(value)
        return self[value]
