"""The ten kinds of node in a functional expression.

A node is immutable and checks its parts when it is made, so every expression is a finite tree.
Nodes compare by identity, and nothing here recurses, so depth has no limit.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

Element: TypeAlias = "tuple[str | None, Expression]"


class Expression:
    @property
    def label(self) -> str:
        return type(self).__name__

    @property
    def branches(self) -> tuple[Expression | Row, ...]:
        """What hangs under the label, from left to right."""
        return ()

    def __post_init__(self) -> None:
        for branch in self.branches:
            if not isinstance(branch, Expression | Row):
                kinds = type(self).__name__, type(branch).__name__
                raise TypeError("a {} holds tree nodes, not {}".format(*kinds))

    def __repr__(self) -> str:
        return f"<tree {self.label}>"


class Row(tuple[Element, ...]):
    """Nodes side by side, each with a name or None."""

    @classmethod
    def of(cls, elements: Iterable[Element | Expression]) -> Row:
        pairs: list[Element] = []
        for element in elements:
            match element:
                case Expression():
                    pairs.append((None, element))
                case (str() | None as name, Expression() as node):
                    pairs.append((name, node))
                case _:
                    raise TypeError(f"expected a tree node or a (name, node) pair, not {element!r}")
        return cls(pairs)


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Block(Expression):
    """Binds names in order, and then gives its result."""

    locals: Row
    result: Expression

    def __init__(self, locals: Iterable[Element], result: Expression) -> None:
        vars(self).update(locals=Row.of(locals), result=result)
        self.__post_init__()

    @property
    def branches(self) -> tuple[Expression | Row, ...]:
        return self.locals, self.result


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Struct(Expression):
    """Elements are nodes, or pairs of a name (which may be None) and a node."""

    elements: Row

    def __init__(self, elements: Iterable[Element | Expression]) -> None:
        vars(self).update(elements=Row.of(elements))

    @property
    def branches(self) -> tuple[Expression | Row, ...]:
        return (self.elements,)


@dataclass(frozen=True, eq=False, repr=False)
class Call(Expression):
    function: Expression
    argument: Expression | None = None

    @property
    def branches(self) -> tuple[Expression | Row, ...]:
        return (self.function,) if self.argument is None else (self.function, self.argument)


@dataclass(frozen=True, eq=False, repr=False)
class Lambda(Expression):
    parameter: str | None
    result: Expression

    @property
    def label(self) -> str:
        return f"Lambda({self.parameter or ''})"

    @property
    def branches(self) -> tuple[Expression | Row, ...]:
        return (self.result,)


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Expression):
    source: Expression
    key: str | int

    @property
    def label(self) -> str:
        return f"Sel({self.key})"

    @property
    def branches(self) -> tuple[Expression | Row, ...]:
        return (self.source,)


@dataclass(frozen=True, eq=False, repr=False)
class Reference(Expression):
    name: str

    @property
    def label(self) -> str:
        return f"Ref({self.name})"


@dataclass(frozen=True, eq=False, repr=False)
class Compiled(Expression):
    name: str

    @property
    def label(self) -> str:
        return f"Compiled({self.name})"


@dataclass(frozen=True, eq=False, repr=False)
class _Named(Expression):
    uri: str

    @property
    def label(self) -> str:
        return str(self.uri)


class Data(_Named):
    """A value that comes from outside the expression."""


class Intrinsic(_Named):
    """A built-in function."""


@dataclass(frozen=True, eq=False, repr=False)
class Placement(Expression):
    """Says that something runs elsewhere."""
