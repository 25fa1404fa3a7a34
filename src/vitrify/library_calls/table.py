"""Holds the rows, and finds the row of a function by its identity.

Only modules that are loaded are looked into, since a program can hold nothing from the others.

A saved program can reach every row that `is_saved`. Each such function does no I/O, draws no random
numbers, changes no setting, and stays within its arrays whatever it is given. None reaches an
attribute by a name that its caller chooses, or gives a callable that is not itself listed. A name
may be added to them in a later release, but never removed.
"""

from __future__ import annotations

import sys
import threading
import types
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from vitrify.library_calls.rows import Does, LibraryCall, signature_of
from vitrify.library_calls.type_rules import Rule
from vitrify.loading import Registry

ROWS: Registry[str, LibraryCall] = Registry(
    __package__, later="array_calls statistics_calls random_calls linalg_calls signal_calls"
)

_CYTHON_FUNCTIONS = ("cython_function_or_method", "fused_cython_function")
_RANDOM_PARAMETERS = {"rng", "seed", "random_state"}

_unindexed: defaultdict[str, list[Namespace]] = defaultdict(list)
_by_identity: dict[int, LibraryCall] = {}
_others: dict[int, LibraryCall] = {}
_indexing = threading.RLock()


class Namespace:
    """A module or, as "module:class", a class whose functions have rows.

    With `pure_except`, each of its other public functions has a row too, as pure and untyped.
    """

    def __init__(
        self, path: str, *, neutral: str = "", pure_except: str | None = None, public: str = ""
    ) -> None:
        self.module, _, self.cls = path.partition(":")
        self.prefix = public or path.replace(":", ".")
        self.neutral, self.pure_except = frozenset(neutral.split()), pure_except
        self.rows: list[LibraryCall] = []
        _unindexed[self.module].append(self)

    def add(self, names: str, rule: Rule | None = None, does: Does = Does.NOTHING) -> None:
        """Saved programs may call the functions before a bar, and not those after it."""
        saved, _, unsaved = names.partition("|")
        for is_saved, members in ((True, saved), (False, unsaved)):
            for member in members.split():
                row = self._row(member, rule, does, is_saved, self.neutral)
                assert row.name not in ROWS.so_far, row.name
                ROWS[row.name] = row
                self.rows.append(row)

    def _row(self, member: str, *facts: Any) -> LibraryCall:
        return LibraryCall(f"{self.prefix}.{member}", (self.module, self.cls, member), *facts)

    def index(self) -> None:
        try:
            owner = self._row("").owner
        except AttributeError:  # A module of the user's has this name.
            return
        for row in self.rows:
            if hasattr(owner, row.member):  # An older release may lack it.
                _by_identity.setdefault(id(row.function), row)
        if self.pure_except is None:
            return
        members, impure = vars(owner), self.pure_except.split()
        for name in members.get("__all__", members):
            function = members.get(name)
            is_function = hasattr(function, "__qualname__") and not isinstance(function, type)
            if is_function and callable(function) and name[0] != "_" and name not in impure:
                row = _others.setdefault(id(function), self._row(name))
                row.function = function


def _index(modules: Iterable[str]) -> None:
    with _indexing:
        for module in [name for name in modules if name in _unindexed and sys.modules.get(name)]:
            for namespace in _unindexed[module]:
                namespace.index()
            del _unindexed[module]


def is_builtin(function: Any) -> bool:
    """Only `python_calls` has rows for these, so every program need not load the other tables."""
    return module_of(function) in ("builtins", "_operator")


def find(function: Any) -> LibraryCall | None:
    if is_builtin(function):
        _index(("builtins", "operator"))
    elif id(function) not in _by_identity:
        ROWS.load_all()
        _index(_unindexed)
    row = _by_identity.get(id(function))
    if isinstance(function, np.ufunc):
        return row or _any_ufunc(function)
    if row is None and (row := _others.get(id(function))) and row.module.startswith("scipy"):
        signature = signature_of(function)
        if signature is None or _RANDOM_PARAMETERS & signature.parameters.keys():
            return None
    return row if row and _is_original(row) else None


def _any_ufunc(ufunc: np.ufunc) -> LibraryCall | None:
    if any("O" in loop for loop in ufunc.types[:1]):  # It wraps a callback.
        return None
    row = LibraryCall(ufunc.__name__, ("numpy", "", ufunc.__name__))
    row.function = ufunc
    return row


def _is_original(row: LibraryCall) -> bool:
    """Whether this is the library's own function, and not one that was patched over it."""
    home = module_of(row.function).partition(".")[0].lstrip("_")
    return home in (row.module.partition(".")[0].lstrip("_"), "builtins", "numpy")


def unbound(function: Any, args: Sequence[Any]) -> tuple[Any, tuple[Any, ...]]:
    """The same call, with a method that C code has bound, as `random.random` is, taken apart."""
    if isinstance(function, types.BuiltinMethodType):
        method = getattr(type(function.__self__), function.__name__, None)
        if isinstance(method, types.MethodDescriptorType):
            return method, (function.__self__, *args)
    return function, tuple(args)


def is_multimethod(thing: Any) -> bool:
    """Whether this is one of the dispatchers that `scipy.fft` consists of."""
    return (type(thing).__module__, type(thing).__name__) == ("uarray", "_Function")


def module_of(thing: Any) -> str:
    """Where a thing is defined. A wrapper that copied another function's `__module__` is not."""
    if isinstance(thing, types.FunctionType):
        return str(thing.__globals__.get("__name__", ""))
    if isinstance(thing, types.MethodType):
        return module_of(thing.__func__)
    if isinstance(thing, types.ModuleType):
        return thing.__name__
    if isinstance(thing, type):
        return str(thing.__module__)
    if isinstance(thing, types.MethodDescriptorType | types.WrapperDescriptorType):
        return module_of(thing.__objclass__)
    if isinstance(thing, types.BuiltinFunctionType) and thing.__self__ is not None:
        return module_of(thing.__self__)
    if type(thing).__name__ in _CYTHON_FUNCTIONS or is_multimethod(thing):
        return str(thing.__module__)
    return module_of(type(thing))
