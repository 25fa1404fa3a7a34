"""How variables flow into and out of statements, as the user wrote them."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator

from vitrify.syntax import scopes

Block = list[ast.stmt]
_RUN_AT_ONCE = (ast.ListComp, ast.SetComp, ast.DictComp)


def reads_in(nodes: Iterable[ast.AST]) -> Iterator[str]:
    for node in scopes.own_nodes(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            yield node.target.id
        elif isinstance(node, scopes.NestedScope):
            yield from scopes.analyse_scope(node).free


def names_in_text(value: object) -> list[str]:
    """What a callee may look up in its caller's frame, as `frame.query("a > @limit")` does."""
    is_phrase = type(value) is str and not value.isidentifier()
    return re.findall(r"[^\W\d]\w*", str(value)) if is_phrase else []


def named_in_texts(statements: Block) -> set[str]:
    nodes = scopes.own_nodes(statements)
    return {
        n for each in nodes if isinstance(each, ast.Constant) for n in names_in_text(each.value)
    }


def writes_in(nodes: Iterable[ast.AST]) -> Iterator[str]:
    for node in scopes.own_nodes(nodes):
        yield from scopes.names_bound_by(node)
        if isinstance(node, scopes.Comprehension):
            yield from scopes.analyse_scope(node).walrus_targets


def shared_for_later(body: Block, last_line: float) -> Iterator[str]:
    """Variables of the lasting closures made up to this line, and those that may be deleted."""
    for node in (each for statement in body for each in ast.walk(statement)):
        if isinstance(node, scopes.NestedScope) and not isinstance(node, _RUN_AT_ONCE):
            yield from scopes.analyse_scope(node).free if node.lineno <= last_line else ()
        elif isinstance(node, ast.ExceptHandler) and node.name:
            yield node.name
        elif isinstance(node, ast.NamedExpr):
            yield node.target.id


def exposed_in(statements: Block) -> set[str]:
    """The variables that may be read before these statements have assigned them."""
    found: set[str] = set()

    def bound_by(nodes: Iterable[ast.AST]) -> set[str]:
        return {name for each in scopes.own_nodes(nodes) for name in scopes.names_bound_by(each)}

    def follow(block: Block, assigned: set[str]) -> set[str]:
        for node in block:
            match node:
                case ast.If(test, body, orelse):
                    found.update(set(reads_in([test])) - assigned)
                    assigned = follow(body, assigned) & follow(orelse, assigned)
                case ast.For(target, source, body, orelse):
                    found.update(set(reads_in([target, source])) - assigned)
                    follow(body, assigned | bound_by([target]))
                    follow(orelse, assigned)
                case ast.While(test, body, orelse):
                    found.update(set(reads_in([test])) - assigned)
                    follow(body, assigned)
                    follow(orelse, assigned)
                case ast.Try(body, handlers, orelse, final):
                    found.update(
                        set(reads_in(each.type for each in handlers if each.type)) - assigned
                    )
                    for inner in ([*body, *orelse], *(each.body for each in handlers), final):
                        follow(inner, assigned)
                case ast.With(items, body):
                    found.update(set(reads_in(items)) - assigned)
                    follow(
                        body, assigned | bound_by(filter(None, (i.optional_vars for i in items)))
                    )
                case _:
                    found.update(set(reads_in([node])) - assigned)
                    assigned = assigned | bound_by(getattr(node, "targets", ()))
        return assigned

    follow(statements, set())
    return found


def leaves_its_loop(node: ast.AST) -> bool:
    """Whether it has a `break` or `continue` of a loop around it."""
    if isinstance(node, ast.Break | ast.Continue):
        return True
    inner = node.orelse if isinstance(node, ast.For | ast.While) else ast.iter_child_nodes(node)
    return any(leaves_its_loop(each) for each in inner if not isinstance(each, ast.expr))
