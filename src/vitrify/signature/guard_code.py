"""Guards as Python expressions over `args` and `kwargs`, to be evaluated in order.

    type(v0 := args[0]) is c1 and len(v0) == c2 and (v1 := v0[c3]) is v1

A source is evaluated where it is first needed, and gets a variable if it is needed again. An
expression that raises stands for a guard that fails.
"""

from __future__ import annotations

from collections import defaultdict

from vitrify.ir import OBJECT, with_usual_dtype
from vitrify.signature import access
from vitrify.signature.guards import (
    ARGS,
    KWARGS,
    Alike,
    Distinct,
    Guard,
    Input,
    Signature,
    Source,
    label_of,
)
from vitrify.signature.markers import UNBOUND
from vitrify.signature.namespace import Namespace

# Spellings that are quicker than a call of the access, for an owner and a key.
_SPELLINGS = {
    access.INDEX: "{}[{}]",
    access.LENGTH: "len({})",
    access.CLASS: "type({})",
    access.SIZE: "{}.shape[{}]",
    access.APPLIED: "{1}({0})",
    access.CALLED: "{}(*{})",
    access.NAMESPACE: "object.__getattribute__({}, '__dict__')",
}
# The same for a part that was there while staging. Its absence then fails the guard.
_IF_PRESENT = {
    **dict.fromkeys([access.ITEM, access.NAME], "{}[{}]"),
    access.CELL: "{}.cell_contents",
    access.FIELD: "getattr({}, {})",
    access.SLOT: "{1}.__get__({0})",
}


class GuardCode:
    """A `snapshot` checks only the arguments, and keeps all else as it was while staging."""

    def __init__(self, signature: Signature, names: Namespace, snapshot: bool = False) -> None:
        self._names, self._snapshot, self._uses = names, snapshot, signature.uses()
        self._variables = {ARGS: "args", KWARGS: "kwargs"}
        checked = (
            g for g in signature.guards if not snapshot or any(s.from_arguments for s in g.sources)
        )
        self.conditions = [(self._test(guard), label_of(guard)) for guard in checked]
        self.inputs = [self._input(each) for each in signature.inputs]

    def _input(self, given: Input) -> str:
        source = given.source
        if self._is_fixed(source):
            is_typed = self._snapshot and given.value.type != OBJECT
            return self._names.name_of(with_usual_dtype(source.value) if is_typed else source.value)
        if source not in self._variables:
            self.conditions.append(
                (f"{self._named(source)} is {self._variables[source]}", source.label)
            )
        return self._variables[source]

    def _is_fixed(self, source: Source) -> bool:
        return source.is_constant or (self._snapshot and not source.from_arguments)

    def _test(self, guard: Guard) -> str:
        name = self._names.name_of
        match guard:
            case Distinct(sources, holds):
                listed = ", ".join(map(self._value, sources))
                return f"len(set(map(id, ({listed})))) {'==' if holds else '<'} {len(sources)}"
            case Alike(source, value, test):
                first, again = self._named(source), self._value(source)
                if test is None:
                    alike = f"type({again}) is {name(type(value))} and {again} == {name(value)}"
                else:
                    alike = f"{name(test)}({again}, {name(value)})"
                return f"({first} is {name(value)} or {alike})"
        source, operator, other = guard.source, guard.operator, guard.other
        is_entry = source.access in (access.ITEM, access.NAME) and self._uses[source] == 1
        if is_entry and source.parent and other.is_constant and other.value is UNBOUND:
            membership = "not in" if operator == "is" else "in"
            return f"{name(source.key)} {membership} {self._value(source.parent)}"
        return f"{self._value(source)} {operator} {self._value(other)}"

    def _value(self, source: Source) -> str:
        if source in self._variables or self._is_fixed(source) or self._uses[source] > 1:
            return self._named(source)
        return self._expression(source)

    def _named(self, source: Source) -> str:
        if self._is_fixed(source):
            return self._names.name_of(source.value)
        if source in self._variables:
            return self._variables[source]
        expression = self._expression(source)
        self._variables[source] = f"v{len(self._variables)}"
        return f"({self._variables[source]} := {expression})"

    def _expression(self, source: Source) -> str:
        assert source.parent and source.access
        owner, key = self._value(source.parent), self._names.name_of(source.key)
        if source.access is access.CALLED and not source.key:
            return f"{owner}()"
        is_present = source.value is not UNBOUND and type(source.parent.value) is not defaultdict
        spelling = _SPELLINGS.get(source.access) or (is_present and _IF_PRESENT.get(source.access))
        return (spelling or self._names.name_of(source.access.get) + "({}, {})").format(owner, key)
