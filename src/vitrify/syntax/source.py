"""From a code object to its source, and from rewritten source back to a code object.

A definition is returned only if compiling it gives the bytecode that was asked about, so a file
edited after its import is never mistaken for the running function.
"""

from __future__ import annotations
import __future__

import ast
import inspect
import itertools
import linecache
import os
import sys
import weakref
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from types import CodeType
from typing import Any

from vitrify.errors import StagingError
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.location import Location
from vitrify.syntax import scopes
from vitrify.syntax.grammar import require_known
from vitrify.syntax.trees import (
    copy_tree,
    first_line,
    function_def,
    located,
    recompiling,
    replaced,
    signature,
)

_FUTURE_FLAGS = __future__.annotations.compiler_flag | __future__.barry_as_FLUFL.compiler_flag
_FLAGS_FROM_OUTSIDE = (
    inspect.CO_NESTED | inspect.CO_ITERABLE_COROUTINE | getattr(inspect, "CO_METHOD", 0)
)
_VERSIONS_KEPT = 4
_SENT_BY_VALUE = "<dynamic-code>"  # what cloudpickle puts in place of a function's file


@lazy_dataclass(frozen=True)
class Definition:
    """Where a function is written. `node` is shared: copy it before editing."""

    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    filename: str
    class_name: str | None
    """The innermost class around the function, which mangles its private names."""


@lazy_dataclass(frozen=True)
class SourceFile:
    """One version of a file or of a notebook's cell."""

    filename: str
    text: str
    imported_elsewhere: frozenset[str] = frozenset()  # if the text is only a part

    @cached_property
    def tree(self) -> ast.Module:
        try:
            with recompiling():
                return ast.parse(self.text, self.filename)
        except (SyntaxError, ValueError):  # saved in the middle of an edit
            return ast.Module([], [])

    @cached_property
    def imported(self) -> frozenset[str]:
        return _imported_names(self.tree.body) | self.imported_elsewhere


_versions: dict[str, list[SourceFile]] = {}
_outlined: dict[int, Definition] = {}  # by the id of the code
_received: dict[SourceFile, None] = {}  # in the order they came


def find_definition(code: CodeType, module_globals: dict[str, Any] | None = None) -> Definition:
    """The source that `code` was compiled from, to be rewritten."""
    if (definition := _outlined.get(id(code))) is None:
        definition, _ = find_source(code, module_globals)
        way_out = "Move it into a function marked with @vitrify.not_to_static."
        require_known(definition.node, code.co_filename, code.co_name, way_out)
    return definition


def note_definition(code: CodeType, definition: Definition) -> None:
    """For a function that was cut out of another, and so stands in no file."""
    _outlined[id(code)] = definition
    weakref.finalize(code, _outlined.pop, id(code)).atexit = False


def find_source(
    code: CodeType, module_globals: dict[str, Any] | None = None
) -> tuple[Definition, SourceFile]:
    """The definition of `code`, and the file that holds it."""
    versions = source_versions(code.co_filename, module_globals)
    for file in versions:
        for definition, statement in _candidates(file, code):
            if _compiles_to(code, definition, statement, file, module_globals or {}):
                return definition, file

    location = Location(code.co_filename, code.co_firstlineno, code.co_name)
    if not versions or code.co_filename in ("<string>", "<stdin>"):  # many sources share these
        raise StagingError(
            f"The source of {code.co_qualname} cannot be found.",
            "define it in a file, IPython or Jupyter, or mark it with vitrify.not_to_static.",
            location,
        )
    raise StagingError(
        f"The source of {code.co_qualname} has changed since it was imported, "
        "or an import hook has rewritten it.",
        "reload its module or restart Python, or mark it with vitrify.not_to_static.",
        location,
    )


def compile_definition(
    node: ast.FunctionDef,
    definition: Definition,
    original: CodeType,
    extra_free: tuple[str, ...] = (),
) -> CodeType:
    """Compile a new version of `original` as if it stood in the same place."""
    if original.co_filename == _SENT_BY_VALUE:
        original = original.replace(co_filename=definition.filename)
    module = _surrounded(node, definition, original, extra_free)
    code = with_same_sets(_compile_innermost(module, original), original)
    code = code.replace(co_flags=code.co_flags & ~_FLAGS_FROM_OUTSIDE | _outside_flags(original))
    lambdas = [inner for inner in _nested_code(original) if inner.co_name == "<lambda>"]
    return _with_lambda_names(code, lambdas) if lambdas else code


def receive_source(filename: str, text: str, imported: Iterable[str] = ()) -> None:
    """Take in part of another process's file or cell, whose functions are being sent here."""
    file = SourceFile(filename, text, frozenset(imported))
    if file not in _received:
        _received[file] = None
        if not os.path.exists(filename):  # For tracebacks, the parts of one file are overlaid.
            parts = (each.text.split("\n") for each in list(_received) if each.filename == filename)
            rows = itertools.zip_longest(*parts, fillvalue="")
            lines = [max(row, key=len) + "\n" for row in rows]
            linecache.cache[filename] = len(text), None, lines, filename


def source_versions(filename: str, module_globals: dict[str, Any] | None) -> list[SourceFile]:
    """The file as it is now, then as it was when earlier calls read it."""
    if filename == _SENT_BY_VALUE:
        own = source_versions((module_globals or {}).get("__file__") or "", None)
        return [*own, *reversed(list(_received))]
    if filename.startswith("<frozen "):
        module = sys.modules.get(filename.removeprefix("<frozen ").removesuffix(">"))
        filename = getattr(module, "__file__", None) or filename
    linecache.checkcache(filename)
    text = "".join(linecache.getlines(filename, module_globals)).removeprefix("\ufeff")
    versions = _versions.get(filename, [])
    if text and not (versions and versions[0].text == text):
        versions = _versions[filename] = [SourceFile(filename, text), *versions][:_VERSIONS_KEPT]
    return [*versions, *(file for file in list(_received) if file.filename == filename)]


def _candidates(file: SourceFile, code: CodeType) -> Iterator[tuple[Definition, ast.stmt]]:
    """Functions with the first line of `code`, each with its top-level statement.

    Names may differ, since a decorator may rename its wrapper's code for the sake of profiles.
    """
    line = code.co_firstlineno

    def search(node: ast.AST, class_name: str | None) -> Iterator[Definition]:
        waiting = [(node, class_name)]
        while waiting:
            node, class_name = waiting.pop()
            if isinstance(node, ast.stmt | ast.expr):
                if not first_line(node) <= line <= (node.end_lineno or line):
                    continue
                if isinstance(node, scopes.Function) and first_line(node) == line:
                    yield Definition(node, file.filename, class_name)
            for child in reversed(list(ast.iter_child_nodes(node))):
                if isinstance(node, ast.ClassDef) and isinstance(child, ast.stmt):
                    waiting.append((child, node.name))
                else:
                    waiting.append((child, class_name))

    for statement in file.tree.body:
        found = list(search(statement, None))
        if len(found) > 1:  # lambdas with equal bytecode may still differ in their defaults
            found.sort(key=lambda definition: not _spans(definition.node, code))
        for definition in found:
            yield definition, statement


def _spans(node: scopes.Function, code: CodeType) -> bool:
    """Whether an instruction of `code` comes from exactly the body of this lambda."""
    body = node.body
    if not isinstance(body, ast.expr):
        return False
    return (body.lineno, body.end_lineno, body.col_offset, body.end_col_offset) in set(
        code.co_positions()
    )


def _compiles_to(
    code: CodeType,
    definition: Definition,
    statement: ast.stmt,
    file: SourceFile,
    module_globals: Mapping[str, Any],
) -> bool:
    # CPython calls `np.f()` differently if it has seen `import np`. An import sees the whole
    # file, IPython one statement, and `compile_definition` nothing.
    wanted = _behaviour(code)
    rewritten_by_pytest = any("@pytest_ar" in part.co_names for part in [code, *_nested_code(code)])
    for imported in dict.fromkeys([file.imported, frozenset(), _imported_names([statement])]):
        module = _surrounded(definition.node, definition, code, imported=imported)
        if rewritten_by_pytest and (pytest := sys.modules.get("_pytest.assertion.rewrite")):
            module = copy_tree(module)
            config = getattr(module_globals.get("__loader__"), "config", None)
            with recompiling():
                pytest.rewrite_asserts(module, file.text.encode(), file.filename, config)
        try:
            if _behaviour(_compile_innermost(module, code)) == wanted:
                return True
        except SyntaxError:  # an edit that does not fit the old closure
            return False
    return False


def _imported_names(statements: Iterable[ast.stmt]) -> frozenset[str]:
    """With `super`, whose mere mention in a module changes how Python 3.12 compiles its calls."""
    names: set[str] = set()
    for node in scopes.own_nodes(statements):
        bound = scopes.names_bound_by(node)
        if isinstance(node, ast.alias):
            names.update(bound)
        elif "super" in bound or (isinstance(node, ast.Name) and node.id == "super"):
            names.add("super")
    return frozenset(names)


def _surrounded(
    node: scopes.Function,
    definition: Definition,
    original: CodeType,
    extra_free: tuple[str, ...] = (),
    imported: Iterable[str] = (),
) -> ast.Module:
    """A module with just enough around `node` to give its names their original meaning.

    import np
    class ClassName:
        def scope(free, variables):
            def function(...): ...
    """
    statement: ast.stmt
    arguments = replaced(node.args, defaults=[], kw_defaults=[None] * len(node.args.kwonlyargs))
    if isinstance(node, ast.Lambda):
        statement = ast.Expr(replaced(node, args=arguments))
    else:
        # Under another name, so that the definition does not bind the function's own.
        statement = function_def("<function>", arguments, node.body)
        if isinstance(node, ast.AsyncFunctionDef):
            statement = ast.AsyncFunctionDef(**vars(statement))
    free = dict.fromkeys([*original.co_freevars, *extra_free])
    statement = function_def("<scope>", signature(*free), [statement])
    if definition.class_name is not None:
        owner = ast.parse("class C: pass").body[0]
        statement = replaced(owner, name=definition.class_name, body=[statement])
    imports = [ast.Import([ast.alias(name)]) for name in imported]

    line = original.co_firstlineno
    start = ast.Pass(lineno=line, col_offset=0, end_lineno=line, end_col_offset=0)
    for part in [*imports, statement, *getattr(statement, "body", [])]:
        located(part, start)
    return ast.Module([*imports, statement], [])


def _compile_innermost(module: ast.Module, original: CodeType) -> CodeType:
    """Compile what `_surrounded` made, and take out the function, named as `original` is."""
    with recompiling():
        flags = original.co_flags & _FUTURE_FLAGS
        outermost = compile(module, original.co_filename, "exec", flags, dont_inherit=True)
    scope = next(code for code in _nested_code(outermost) if code.co_name == "<scope>")
    # The function comes after any lambda in its annotations.
    code = [constant for constant in scope.co_consts if isinstance(constant, CodeType)][-1]
    return _requalified(code, code.co_qualname, original.co_qualname).replace(
        co_name=original.co_name
    )


def _requalified(code: CodeType, old: str, new: str) -> CodeType:
    """`code`, and all code in it, with qualified names that start with `new` in place of `old`."""
    qualname = code.co_qualname
    if qualname.startswith(old):
        qualname = new + qualname.removeprefix(old)

    def updated(constant: object) -> object:
        if isinstance(constant, CodeType):
            return _requalified(constant, old, new)
        # A class body holds its own `__qualname__` as a constant.
        return qualname if isinstance(constant, str) and constant == code.co_qualname else constant

    return code.replace(co_qualname=qualname, co_consts=tuple(map(updated, code.co_consts)))


def with_same_sets(code: CodeType, original: CodeType) -> CodeType:
    """A constant set has another order once it has been through a .pyc file."""
    constants = (x for each in (original, *_nested_code(original)) for x in each.co_consts)
    sets = {frozenset(map(repr, x)): x for x in constants if type(x) is frozenset}

    def replaced(x: Any) -> Any:
        if isinstance(x, CodeType):
            return x.replace(co_consts=tuple(map(replaced, x.co_consts)))
        return sets.get(frozenset(map(repr, x)), x) if type(x) is frozenset else x

    return replaced(code) if sets else code


def _with_lambda_names(code: CodeType, originals: list[CodeType]) -> CodeType:
    """Restore the qualified names of lambdas that flattening has moved out of comprehensions."""
    if code.co_name == "<lambda>":
        positions = list(code.co_positions())[-2:]
        for original in originals:
            if list(original.co_positions())[-2:] == positions:
                code = _requalified(code, code.co_qualname, original.co_qualname)
                break
    constants = [
        _with_lambda_names(constant, originals) if isinstance(constant, CodeType) else constant
        for constant in code.co_consts
    ]
    return code.replace(co_consts=tuple(constants))


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested_code(constant)


def _outside_flags(code: CodeType) -> int:
    return code.co_flags & _FLAGS_FROM_OUTSIDE


def _behaviour(code: CodeType) -> CodeType:
    """`code` without its positions, in a form that `==` compares."""

    def comparable(constant: object) -> object:
        if isinstance(constant, CodeType):
            return _behaviour(constant)
        if isinstance(constant, tuple):
            return tuple(map(comparable, constant))
        return ("nan", repr(constant)) if constant != constant else constant

    constants = [comparable(constant) for constant in code.co_consts]
    if "__static_attributes__" in code.co_names:  # Python 3.13.0 lists them in hash order
        for index, constant in reversed(list(enumerate(constants))):
            if isinstance(constant, tuple):
                constants[index] = frozenset(constant)
                break
    return code.replace(
        co_consts=tuple(constants),
        co_flags=code.co_flags & ~_FLAGS_FROM_OUTSIDE,
        co_linetable=b"",
    )
