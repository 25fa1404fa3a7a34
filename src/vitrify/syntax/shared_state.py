"""The names on a function's lines whose values another thread, or a signal handler, may change.

    while self.running:         a flag: the loop must see it change
        self.calls += 1         a counter: nothing may come between its read and its write

Any other outside value is read once in a call, as if others had changed it before or after.
"""

from __future__ import annotations

import ast
import enum
from collections.abc import Iterator
from typing import Any

from vitrify.location import Location
from vitrify.syntax.scopes import own_nodes

_LEAVE = (ast.Break, ast.Return, ast.Raise)
_ANY = ...  # in place of a key


class Role(enum.Enum):
    FLAG = enum.auto()
    NEAR_AN_EXIT = enum.auto()  # a flag if it is a bool
    COUNTER = enum.auto()


Roles = dict[tuple[str, int], dict[Any, str]]  # by name, so that they can be marshalled
_ROLES: dict[tuple[str, int], dict[Any, Role]] = {}


def role_of(key: Any, is_item: bool, where: Location | None) -> Role | None:
    """Of the attribute, item or variable that is read here. A cell has the key None."""
    if where is None:
        return None
    roles = _ROLES.get((where.file, where.line), {})
    if role := roles.get(key) or (roles.get(_ANY) if is_item else None):
        return role
    calls = (_ROLES.get((each.file, each.line), {}).get(_ANY) for each in where.outwards())
    return Role.NEAR_AN_EXIT if Role.NEAR_AN_EXIT in calls else None


def note_roles(roles: Roles) -> None:
    for line, named in roles.items():
        _ROLES[line] = {key: Role[name] for key, name in named.items()}


def find_roles(function: ast.AST, file: str) -> Roles:
    body = function.body if isinstance(function, ast.FunctionDef) else []
    found: Roles = {}

    def note(node: ast.expr | ast.stmt, key: Any, role: Role) -> None:
        for line in range(node.lineno, (node.end_lineno or 0) + 1):
            found.setdefault((file, line), {}).setdefault(key, role.name)

    nodes = list(own_nodes(body))
    shared = {n for each in nodes if isinstance(each, ast.Nonlocal) for n in each.names}
    for node in nodes:
        for target in _updated_by(node):
            assert isinstance(node, ast.stmt)
            key = _key_of(target)
            note(node, None if key in shared else key, Role.COUNTER)
        for test in _exit_tests(node) if isinstance(node, ast.For | ast.While) else ():
            for subject in _subjects(test):
                note(test, _key_of(subject), Role.FLAG)
            note(test, _ANY, Role.NEAR_AN_EXIT)
    return found


def _key_of(node: ast.expr) -> Any:
    if isinstance(node, ast.Subscript):
        return node.slice.value if isinstance(node.slice, ast.Constant) else _ANY
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _updated_by(node: ast.AST) -> list[ast.expr]:
    """The targets whose new values are made from their old ones."""
    if isinstance(node, ast.AugAssign):
        return [node.target]
    if not isinstance(node, ast.Assign):
        return []
    read = {_key_of(each) for each in ast.walk(node.value) if isinstance(each, ast.expr)}
    return [each for each in node.targets if _key_of(each) in read - {""}]


def _exit_tests(loop: ast.For | ast.While) -> list[ast.expr]:
    """With the values of the variables that they test."""
    inside = list(own_nodes(loop.body))
    branches = (each for each in inside if isinstance(each, ast.If))
    tests = [b.test for b in branches if any(isinstance(s, _LEAVE) for s in b.body + b.orelse)]
    tests += [loop.test] if isinstance(loop, ast.While) else []
    tested = {each.id for test in tests for each in _subjects(test) if isinstance(each, ast.Name)}
    assignments = (each for each in inside if isinstance(each, ast.Assign))
    return tests + [a.value for a in assignments if getattr(a.targets[0], "id", "") in tested]


def _subjects(test: ast.expr) -> Iterator[ast.expr]:
    """What decides a clause all by itself, as in `not stop` and `self.mode == "run"`."""
    match test:
        case ast.BoolOp(values=clauses):
            yield from (each for clause in clauses for each in _subjects(clause))
        case ast.UnaryOp(ast.Not(), operand):
            yield from _subjects(operand)
        case ast.Compare(left, [_], [right]) if _is_fixed(right):
            yield from _subjects(left)
        case ast.Name() | ast.Attribute() | ast.Subscript(slice=ast.Constant()):
            yield test


def _is_fixed(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) or str(_key_of(node)).isupper()
