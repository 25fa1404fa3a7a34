"""Questions about the form of a piece of code, whatever scope it is in."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from vitrify.syntax import scopes


def is_literal(node: ast.AST) -> bool:
    """Whether `node` is a constant, a signed number or a tuple of literals."""
    match node:
        case ast.Constant() | ast.UnaryOp(
            ast.USub() | ast.UAdd(), ast.Constant(int() | float() | complex())
        ):
            return True
        case ast.Tuple(items, ast.Load()):
            return all(map(is_literal, items))
    return False


def is_atom(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) or is_literal(node)


def is_branching(node: ast.AST) -> bool:
    """Whether a truth test decides which parts of `node` are evaluated."""
    if isinstance(node, ast.Compare):
        return len(node.ops) > 1
    return isinstance(node, ast.BoolOp | ast.IfExp)


def is_flat(node: ast.AST) -> bool:
    """Whether `node` is at most one operation, as a reader counts them."""
    match node:
        case ast.Call(ast.Attribute(owner), args, keywords):
            return all(map(_is_operand, [owner, *args, *keywords]))
        case ast.Subscript(owner, ast.Tuple(items)):
            return all(map(_is_operand, [owner, *items]))
        case ast.Lambda(arguments, body):
            defaults = filter(None, [*arguments.defaults, *arguments.kw_defaults])
            return is_flat(body) and all(map(is_atom, defaults))
        case ast.keyword(value=value):
            return is_flat(value)
    if is_branching(node) or isinstance(node, ast.NamedExpr | scopes.Comprehension):
        return False
    return all(map(_is_operand, ast.iter_child_nodes(node)))


def _is_operand(node: ast.AST) -> bool:
    match node:
        case ast.Starred() | ast.keyword() | ast.Slice():
            return all(map(_is_operand, ast.iter_child_nodes(node)))
        case ast.FormattedValue(value, _, spec):
            return is_atom(value) and (spec is None or is_flat(spec))
    return is_atom(node) or not isinstance(node, ast.expr)


def is_plain_target(node: ast.expr) -> bool:
    """Whether `node` is a name, or unpacks into names."""
    items = node.elts if isinstance(node, ast.Tuple | ast.List) else [node]
    return all(isinstance(unstarred(item), ast.Name) for item in items)


def unstarred(node: ast.expr) -> ast.expr:
    return node.value if isinstance(node, ast.Starred) else node


def is_dotted(node: ast.expr) -> bool:
    """Whether `node` is a dotted name, or a tuple of them."""
    if isinstance(node, ast.Tuple):
        return all(map(is_dotted, node.elts))
    return is_dotted(node.value) if isinstance(node, ast.Attribute) else is_atom(node)


def reads_frame(nodes: Iterable[ast.AST], at_top_level: bool = False) -> bool:
    """Whether one of `nodes` can see variables that it does not name."""
    for node in nodes:
        match node:
            case ast.Call(ast.Name("locals" | "vars" | "dir"), []):
                return True
            case ast.Call(ast.Name("eval" | "exec"), [_] | [_, ast.Constant(None), *_]):
                return True
            case ast.Call(ast.Name("globals"), []) if at_top_level:
                return True
    return False


def is_template(node: ast.AST) -> bool:
    return type(node).__name__ == "TemplateStr"


def has_template(nodes: Iterable[ast.AST]) -> bool:
    """A t-string holds the text of its expressions, so flat source would give another value."""
    return any(map(is_template, nodes))


def suspends(roots: Iterable[ast.AST]) -> bool:
    """Whether evaluating `roots` can yield or await."""
    nodes = list(scopes.own_nodes(roots))
    return awaits(nodes) or any(isinstance(node, ast.Yield | ast.YieldFrom) for node in nodes)


def awaits(nodes: Iterable[ast.AST]) -> bool:
    """Whether the scope that has these nodes must be a coroutine."""
    for node in nodes:
        if isinstance(node, ast.Await):
            return True
        if isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp) and is_async(node):
            return True
    return False


def is_async(node: scopes.Comprehension) -> bool:
    loops_asynchronously = any(generator.is_async for generator in node.generators)
    return loops_asynchronously or awaits(scopes.own_nodes(scopes.inner_parts(node)))
