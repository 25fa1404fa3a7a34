"""Small tools for syntax trees. None of them changes the meaning of a tree that it is given."""

from __future__ import annotations

import ast
import contextlib
import copy
import sys
import threading
from collections.abc import Iterator
from typing import Any, TypeVar

from vitrify.quiet import own_warnings

Node = TypeVar("Node", bound=ast.AST)

POSITION = ("lineno", "col_offset", "end_lineno", "end_col_offset")

_recursion_lock = threading.RLock()


@contextlib.contextmanager
def deep_recursion(frames: int = 50_000) -> Iterator[None]:
    """Allow `frames` more: CPython compiles expressions that are thousands of levels deep."""
    _move_recursion_limit(frames)
    try:
        yield
    finally:
        _move_recursion_limit(-frames)


def _move_recursion_limit(frames: int) -> None:
    with _recursion_lock:
        limit = sys.getrecursionlimit() + frames
        with contextlib.suppress(
            ValueError, RecursionError
        ):  # Someone has set their own meanwhile.
            sys.setrecursionlimit(limit)


@contextlib.contextmanager
def recompiling() -> Iterator[None]:
    """Parse or compile code as deep as an import can, and do not repeat the import's warnings."""
    with deep_recursion(3_000), own_warnings("ignore"):
        yield


def copy_tree(root: Node) -> Node:
    """A copy, of any depth, in which no node appears twice."""
    unfinished: list[ast.AST] = []

    def copied(value: Any) -> Any:
        if isinstance(value, list):
            return [copied(item) for item in value]
        if not isinstance(value, ast.AST) or isinstance(value, ast.expr_context):
            return value
        twin = type(value).__new__(type(value))
        vars(twin).update(vars(value))
        unfinished.append(twin)
        return twin

    result: Node = copied(root)
    while unfinished:
        fields = vars(unfinished.pop())
        for field, value in fields.items():
            fields[field] = copied(value)
    return result


def replaced(node: Node, **fields: object) -> Node:
    """A shallow copy with some fields changed."""
    twin = copy.copy(node)
    vars(twin).update(fields)
    return twin


def located(root: Node, origin: ast.AST) -> Node:
    """Give the new nodes at the top of `root` the position of `origin`."""
    position = {name: getattr(origin, name) for name in POSITION}
    unplaced: list[ast.AST] = [root]
    while unplaced:
        node = unplaced.pop()
        if not hasattr(node, "lineno"):
            if "lineno" in node._attributes:
                vars(node).update(position)
            unplaced.extend(ast.iter_child_nodes(node))
    return root


def first_line(node: ast.stmt | ast.expr) -> int:
    """The line on which `node` starts, counting its decorators as `co_firstlineno` does."""
    decorators: list[ast.expr] = getattr(node, "decorator_list", [])
    return decorators[0].lineno if decorators else node.lineno


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def store(name: str) -> ast.Name:
    return ast.Name(name, ast.Store())


def assign(name: str, value: ast.expr) -> ast.Assign:
    return ast.Assign([store(name)], value)


def signature(*parameters: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in parameters], None, [], [], None, [])


def function_def(name: str, arguments: ast.arguments, body: list[ast.stmt]) -> ast.FunctionDef:
    """A plain `def`, with whatever other fields this Python's trees have."""
    template = ast.parse("def f(): pass").body[0]
    assert isinstance(template, ast.FunctionDef)
    for attribute in POSITION:
        delattr(template, attribute)
    template.name, template.args, template.body = name, arguments, body
    return template


def give_valid_ranges(function: ast.FunctionDef) -> None:
    """Made-up nodes take their start and end from different neighbours, which can cross."""
    pending: list[tuple[Any, int, int, int, int]] = [(function, 1, 0, 1, 0)]
    while pending:
        node, line, column, end_line, end_column = pending.pop()
        fields = node.__dict__
        if node._attributes:  # A missing part of a position is that of the node around it.
            line, column = fields.get("lineno", line), fields.get("col_offset", column)
            end_line = fields.get("end_lineno") or end_line
            if (own := fields.get("end_col_offset")) is not None:
                end_column = own
            node.lineno, node.col_offset = line, column
            node.end_lineno, node.end_col_offset = max((line, column), (end_line, end_column))
        for value in fields.values():
            if type(value) is list:
                pending += [
                    (x, line, column, end_line, end_column) for x in value if isinstance(x, ast.AST)
                ]
            elif isinstance(value, ast.AST) and value._fields:
                pending.append((value, line, column, end_line, end_column))
