"""Which scope each name belongs to, by CPython's rules.

Names are as the source spells them: a private name is not mangled.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from vitrify.lazy_dataclasses import lazy_dataclass

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
NestedScope = Function | ast.ClassDef | Comprehension


@lazy_dataclass(frozen=True, slots=True)
class Scope:
    """What one function, class body, comprehension or module does with names."""

    locals: frozenset[str]
    """Parameters included."""
    globals_declared: frozenset[str]
    nonlocals_declared: frozenset[str]
    captured: frozenset[str]
    """Locals that nested scopes refer to."""
    free: frozenset[str]
    """Names that this scope, or one nested in it, looks for further out."""
    walrus_targets: frozenset[str]
    """Names that `:=` binds here, or in a comprehension here."""
    deleted: frozenset[str]
    """Names that `del`, or the end of an `except ... as`, unbinds."""


def analyse_scope(node: NestedScope | ast.Module) -> Scope:
    bound = set(parameters(node.args)) if isinstance(node, Function) else set()
    used: set[str] = set()
    used_within: set[str] = set()
    walrus: set[str] = set()
    deleted: set[str] = set()
    globals_declared: set[str] = set()
    nonlocals_declared: set[str] = set()

    for child in own_nodes(inner_parts(node)):
        bound.update(names_bound_by(child))
        match child:
            case ast.Name(name, context):
                used.add(name)
                if isinstance(context, ast.Del):
                    deleted.add(name)
            case ast.NamedExpr(target):
                walrus.add(target.id)
            case ast.ExceptHandler(name=str(name)):
                deleted.add(name)
            case ast.Global(names):
                globals_declared.update(names)
            case ast.Nonlocal(names):
                nonlocals_declared.update(names)
            case _ if isinstance(child, NestedScope):
                nested = analyse_scope(child)
                used_within |= nested.free
                if isinstance(child, Comprehension):
                    walrus |= nested.walrus_targets

    bound = bound - walrus if isinstance(node, Comprehension) else bound | walrus
    local = bound - globals_declared - nonlocals_declared
    free = (used | nonlocals_declared) - local - globals_declared
    if isinstance(node, ast.ClassDef):  # its variables are invisible to the scopes in it
        captured: set[str] = set()
        free |= used_within - {"__class__"}
    else:
        captured = used_within & local
        free |= used_within - local - globals_declared
    groups = local, globals_declared, nonlocals_declared, captured, free, walrus, deleted
    return Scope(*map(frozenset, groups))


def own_nodes(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that run in the same scope as `roots`: of a nested scope, only its outer parts."""
    waiting = list(roots)
    while waiting:
        node = waiting.pop()
        yield node
        if isinstance(node, NestedScope):
            waiting.extend(outer_parts(node))
        else:
            waiting.extend(ast.iter_child_nodes(node))


def outer_parts(node: NestedScope) -> list[ast.AST]:
    """The parts of `node` that the scope around it evaluates."""
    if isinstance(node, Comprehension):
        return [node.generators[0].iter]
    if isinstance(node, ast.ClassDef):
        return [*node.decorator_list, *node.bases, *node.keywords]
    if isinstance(node, ast.Lambda):
        return [node.args]
    return [*node.decorator_list, node.args, *filter(None, [node.returns])]


def inner_parts(node: NestedScope | ast.Module) -> list[ast.AST]:
    """The parts of `node` that run in its own scope."""
    if isinstance(node, Comprehension):
        first, *others = node.generators
        results = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        return [first.target, *first.ifs, *others, *filter(None, results)]
    return [node.body] if isinstance(node, ast.Lambda) else [*node.body]


def parameters(arguments: ast.arguments) -> list[str]:
    """The names of all parameters, in the order of `co_varnames`."""
    named = [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs]
    return [arg.arg for arg in [*named, arguments.vararg, arguments.kwarg] if arg]


def names_bound_by(node: ast.AST) -> list[str]:
    """The names that this very node, not counting its children, makes local."""
    match node:
        case ast.Name(name, context):
            return [] if isinstance(context, ast.Load) else [name]
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return [name]
        case ast.alias(name, asname) if name != "*":
            return [asname or name.partition(".")[0]]
        case ast.ExceptHandler(name=str(name)) | ast.MatchMapping(rest=str(name)):
            return [name]
        case ast.MatchAs(name=str(name)) | ast.MatchStar(name=str(name)):
            return [name]
    return []


def identifiers(root: ast.AST) -> set[str]:
    """Every variable name that appears under `root`, in any scope."""
    names: set[str] = set()
    for node in ast.walk(root):
        if isinstance(node, ast.Name):
            names.add(node.id)
        elif isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, ast.Global | ast.Nonlocal):
            names.update(node.names)
        elif isinstance(name := getattr(node, "name", None), str):  # type parameters too
            names.update([name, *names_bound_by(node)])
        else:
            names.update(names_bound_by(node))
    return names


def rebound_from_afar(root: ast.AST) -> set[str]:
    """Names under `root` that can change in the middle of an expression."""
    names: set[str] = set()
    for node in ast.walk(root):
        if isinstance(node, ast.Global | ast.Nonlocal):
            names.update(node.names)
        elif isinstance(node, ast.NamedExpr):
            names.add(node.target.id)
    return names


def yields(statements: list[ast.stmt]) -> bool:
    return any(isinstance(node, ast.Yield) for node in own_nodes(statements))
