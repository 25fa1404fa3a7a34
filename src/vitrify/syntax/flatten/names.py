"""Names for temporaries: after what they hold, and never one that the user's code has."""

from __future__ import annotations

import ast
import collections
import re

_HINTS: dict[type[ast.AST], str] = {
    ast.Mult: "mul",
    ast.MatMult: "matmul",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.NotEq: "ne",
    ast.LtE: "le",
    ast.GtE: "ge",
    ast.IsNot: "is_not",
    ast.NotIn: "not_in",
    ast.Subscript: "item",
    ast.IfExp: "choice",
    ast.JoinedStr: "text",
    ast.ListComp: "list",
    ast.SetComp: "set",
    ast.DictComp: "dict",
    ast.GeneratorExp: "generator",
    ast.Yield: "sent",
    ast.YieldFrom: "returned",
    ast.Await: "awaited",
}


class Namer:
    """Hands out each name once."""

    def __init__(self, taken: set[str]) -> None:
        self.taken = taken
        self.made: set[str] = set()
        self._uses: collections.Counter[str] = collections.Counter()

    def new(self, hint: str, suffix: str = "_var") -> str:
        # A leading underscore could make the name private, and so subject to mangling.
        stem = re.sub(r"_(var|fn)(_\d+)?$", "", hint).strip("_")
        stem = (stem if stem.isidentifier() else f"value{stem}") + suffix
        while True:
            count = self._uses[stem]
            self._uses[stem] += 1
            name = f"{stem}_{count}" if count else stem
            if (count or suffix) and name not in self.taken and name not in self.made:
                self.made.add(name)
                return name


def hint_for(node: ast.AST) -> str:
    """A word for the value of `node`."""
    match node:
        case ast.Name(name) | ast.Attribute(attr=name):
            return name
        case ast.Call(ast.Name() | ast.Attribute() as callee):
            return hint_for(callee)
        case ast.BinOp(op=op) | ast.UnaryOp(op=op) | ast.BoolOp(op=op) | ast.Compare(ops=[op]):
            return hint_for(op)
    return _HINTS.get(type(node), type(node).__name__.lower())
