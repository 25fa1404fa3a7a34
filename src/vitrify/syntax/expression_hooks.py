"""Turns each operation of a flat expression into a call of the function's frame.

    x[i] + SCALE    frame.operate(3, "Add", frame.get_item(1, x, i), frame.load_global(2, "SCALE"))

The number is the operation's *site*, which gives staging its line and tells it from all others.
"""

from __future__ import annotations

import ast
from collections.abc import Collection

from vitrify.syntax.protocol import (
    FRAME,
    PREFIX,
    assign,
    constant,
    is_frame_call,
    load,
    method_call,
)


class ExpressionHooks:
    def __init__(
        self, class_name: str | None, native: Collection[str], variables: Collection[str]
    ) -> None:
        """`native` names stay plain locals, `variables` live in the frame, the rest are global."""
        self.class_name, self.native, self.variables = class_name, native, variables
        self.users: Collection[str] = ()  # the variables of the source, without temporaries
        self.lines: list[int] = []
        self.line = 0

    def mangled(self, name: str) -> str:
        owner = (self.class_name or "").lstrip("_")
        is_private = name.startswith("__") and not name.endswith("__")
        return f"_{owner}{name}" if owner and is_private else name

    def hook(self, method: str, *args: ast.expr, node: ast.AST | None = None) -> ast.Call:
        self.lines.append(getattr(node, "lineno", self.line))
        return method_call(FRAME, method, constant(len(self.lines) - 1), *args)

    def name(self, name: str) -> ast.Constant:
        return constant(self.mangled(name))

    def read(self, name: str) -> ast.expr:
        if name in self.variables:
            return self.hook("load", self.name(name))
        if name in self.native or name.startswith(PREFIX):
            return load(name)
        return self.hook("load_global", self.name(name))

    def write(self, name: str, value: ast.expr) -> ast.stmt:
        if name in self.users:
            value = method_call(FRAME, "bind", constant(name), value)
        if name in self.native:
            return assign(name, value)
        method = "store" if name in self.variables else "store_global"
        return ast.Expr(self.hook(method, self.name(name), value))

    def optional(self, node: ast.expr | None) -> ast.expr:
        return constant(None) if node is None else self.expression(node)

    def each(self, nodes: list[ast.expr]) -> list[ast.expr]:
        return [self.expression(node) for node in nodes]

    def member(self, node: ast.expr) -> ast.expr:
        """An item of a list or tuple, where `*` may stand for any number of items."""
        if not isinstance(node, ast.Starred):
            return self.expression(node)
        return ast.Starred(self.hook("members", self.expression(node.value)), ast.Load())

    def expression(self, node: ast.expr) -> ast.expr:
        match node:
            case ast.Constant():
                return node
            case ast.Name(name):
                return self.read(name)
            case ast.Attribute(owner, name):
                return self.hook(
                    "get_attribute", self.expression(owner), self.name(name), node=node
                )
            case ast.Subscript(owner, key):
                return self.hook("get_item", *self.each([owner, key]), node=node)
            case ast.Slice(lower, upper, step):
                return self.hook("slice", *map(self.optional, (lower, upper, step)))
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() | complex())):
                return node
            case ast.UnaryOp(operator, operand):
                return self.operation(node, operator, [operand])
            case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
                return self.operation(node, operator, [left, right])
            case ast.Call():
                return self.call(node)
            case ast.Starred(value):
                return ast.Starred(self.hook("spread", self.expression(value)), ast.Load())
            case ast.Tuple(items) if any(isinstance(item, ast.Starred) for item in items):
                return self.hook("new_tuple", *map(self.member, items), node=node)
            case ast.Tuple(items):
                return ast.Tuple(self.each(items), ast.Load())
            case ast.List(items):
                return self.hook("new_list", *map(self.member, items), node=node)
            case ast.Set(items) if all(isinstance(item, ast.Constant) for item in items):
                return self.hook("literal_set", node, node=node)  # in the order CPython gives it
            case ast.Set(items):
                return self.hook("new_set", *self.each(items), node=node)
            case ast.Dict(keys, values):
                return self.hook("new_dict", *map(self.entry, keys, values), node=node)
            case ast.JoinedStr(pieces):
                return self.hook("join_text", *self.each(pieces), node=node)
            case ast.FormattedValue(value, conversion, style):
                parts = [self.expression(value), constant(conversion), self.optional(style)]
                return ast.Tuple(parts, ast.Load())
            case ast.Lambda():
                self.hook_defaults(node.args)
                return self.hook("new_function", node, node=node)
            case ast.Yield(value):
                return ast.Yield(self.optional(value))
        raise AssertionError(f"flattening left a {type(node).__name__}")

    def operation(self, node: ast.expr, operator: ast.AST, operands: list[ast.expr]) -> ast.expr:
        name = constant(type(operator).__name__)
        return self.hook("operate", name, *self.each(operands), node=node)

    def entry(self, key: ast.expr | None, value: ast.expr) -> ast.expr:
        if key is None:
            return ast.Starred(self.hook("entries", self.expression(value)), ast.Load())
        return ast.Tuple(self.each([key, value]), ast.Load())

    def call(self, node: ast.Call) -> ast.expr:
        if is_frame_call(node):
            assert isinstance(node.func, ast.Attribute)
            return self.hook(node.func.attr, *self.each(node.args), node=node)
        if len(node.args) == 1 and isinstance(node.args[0], ast.Starred) and not node.keywords:
            return self.hook(
                "call_spreading", *self.each([node.func, node.args[0].value]), node=node
            )
        call = self.hook("call", self.expression(node.func), *self.each(node.args), node=node)
        for keyword in node.keywords:
            value = self.expression(keyword.value)
            value = value if keyword.arg else self.hook("keywords", value)
            call.keywords.append(ast.keyword(keyword.arg, value))
        return call

    def hook_defaults(self, arguments: ast.arguments) -> None:
        arguments.defaults = self.each(arguments.defaults)
        arguments.kw_defaults = [item and self.expression(item) for item in arguments.kw_defaults]
