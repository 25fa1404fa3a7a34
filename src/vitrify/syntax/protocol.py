"""The names by which rewritten code reaches staging, and ways to build code that uses them."""

from __future__ import annotations

import ast
from typing import Any, TypeVar

OPEN_FRAME = "__vitrify_open_frame__"
FRAME = "__vitrify_frame__"
PREFIX = "__vitrify_"
# Free variables of a function that is partly Python.
SITES, MISSING, ITSELF = "__vitrify_sites__", "__vitrify_missing__", "__vitrify_itself__"

_Node = TypeVar("_Node", bound=ast.AST)


def at(source: ast.AST, node: _Node) -> _Node:
    return ast.copy_location(node, source)


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def constant(value: Any) -> ast.Constant:
    return ast.Constant(value)


def assign(name: str, value: ast.expr) -> ast.Assign:
    return ast.Assign([ast.Name(name, ast.Store())], value)


def method_call(receiver: str, method: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(load(receiver), method, ast.Load()), list(args), [])


def is_frame_call(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Attribute(ast.Name(receiver))):
            return receiver == FRAME
    return False


class Scratch:
    """Names for the rewrite's own variables. Ending in two underscores, none is ever mangled."""

    def __init__(self) -> None:
        self.count = 0

    def name(self, hint: str) -> str:
        self.count += 1
        return f"{PREFIX}{hint}_{self.count}__"
