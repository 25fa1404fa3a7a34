"""Sorts Python objects and code by how staging may treat them."""

from __future__ import annotations

import dataclasses
import dis
import enum
import functools
import inspect
import os
import re
import sys
import sysconfig
import types
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from importlib.machinery import EXTENSION_SUFFIXES
from typing import Any

import numpy as np

from vitrify.ir import TensorType
from vitrify.location import is_installed as is_installed
from vitrify.signature import objects
from vitrify.signature.inherited_entries import InheritedEntries
from vitrify.signature.objects import is_tuple
from vitrify.signature.stand_ins import StandIn
from vitrify.staging import prelude
from vitrify.staging.core import heap
from vitrify.staging.core.protocols import StagedContainer, Symbolic
from vitrify.staging.core.trace import current
from vitrify.staging.core.values import Staged
from vitrify.staging.prelude.sequences import Deque
from vitrify.wrappers import CompiledFunction
from vitrify.wrappers import HostFunction as HostFunction

MAPPINGS = (dict, OrderedDict, defaultdict, types.MappingProxyType, InheritedEntries)
CACHE_WRAPPER = type(functools.cache(len))

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_VALUES = frozenset({bool, int, float, complex, str, bytes, range})
PLACEHOLDER = getattr(functools, "Placeholder", object())  # from Python 3.14 on
_UNIQUE = (
    *(type, enum.Enum, types.ModuleType, types.NoneType, types.EllipsisType),
    *(types.NotImplementedType, types.BuiltinFunctionType, types.MethodDescriptorType),
    *(types.WrapperDescriptorType, types.ClassMethodDescriptorType, types.MethodWrapperType),
    *(types.MemberDescriptorType, types.GetSetDescriptorType, types.CodeType),
    *(property, staticmethod, classmethod, functools.cached_property, CACHE_WRAPPER, ContextVar),
)
_HEAP_TYPE = 1 << 9
_SHOWING = {"__str__", "__repr__", "__format__"}
_PROTOCOLS = _SHOWING | {f"__{name}__" for name in ("hash", "eq", "lt", "gt", "iter")}
_UNASKED = {
    f"__{name}__" for name in ("init", "post_init", "call", "enter", "exit", "annotate_func")
}
_ALIASES = (types.UnionType, types.GenericAlias)
# The classes of the standard library that are staged like the user's, by module.
_STAGED_CLASSES: dict[Any, tuple[str, ...]] = {
    "contextlib": ("ContextDecorator", "AbstractContextManager", "suppress", "nullcontext"),
    "inspect": ("BoundArguments",),
    "argparse": ("Namespace",),
    "collections.abc": ("Mapping", "MappingView", "KeysView", "ValuesView", "ItemsView"),
    "collections": ("UserDict",),
}
DESCRIPTIONS = (inspect.Signature, inspect.Parameter, dataclasses.Field)


def is_value(thing: Any) -> bool:
    """Whether this is immutable, and as good as any equal object of its class."""
    if type(thing) is frozenset:
        return all(map(is_plain_key, thing))
    is_scalar = isinstance(thing, np.generic) and not isinstance(thing, np.void)
    return type(thing) in _VALUES or is_scalar or isinstance(thing, _ALIASES)


def is_unique(thing: Any) -> bool:
    """Whether staging takes this object as a constant, told from others by its identity."""
    kind = type(thing)
    if kind is types.FunctionType:
        return not is_rewritable(thing) and not heap.allocation_of(thing)
    if issubclass(kind, (*_UNIQUE, *DESCRIPTIONS, HostFunction, CompiledFunction)) or kind in (
        object,
        type(PLACEHOLDER),
    ):
        return True
    if kind.__module__ == "typing" or kind.__name__ == "_tuplegetter":
        return True
    library = current().library
    return library.is_constant(thing) or (callable(thing) and _is_library_function(thing))


def _is_library_function(thing: Any) -> bool:
    if isinstance(thing, types.MethodType) or heap.allocation_of(thing):
        return False  # The `__getattr__` of a half-made object must not run.
    return _own_name(thing) is not None and current().library.owns(thing)


def is_constant(thing: Any) -> bool:
    return not isinstance(thing, Staged) and (is_value(thing) or is_unique(thing))


def is_plain_key(key: Any) -> bool:
    return all(map(is_plain_key, key)) if is_tuple(key) else is_constant(key)


def is_prelude(module_globals: dict[str, Any]) -> bool:
    return module_globals.get("__package__") == prelude.__name__


def is_standard(filename: str) -> bool:
    in_place = filename.startswith(_STANDARD_LIBRARY) and not is_installed(filename)
    return in_place or filename.startswith("<frozen ")


def is_standard_module(name: str) -> bool:
    if name.partition(".")[0] not in sys.stdlib_module_names:
        return False
    return is_standard(getattr(sys.modules.get(name), "__file__", None) or _STANDARD_LIBRARY)


def is_rewritable(function: types.FunctionType) -> bool:
    """Whether a call goes into this function's own code. `functools.wraps` cannot mislead this."""
    code = function.__code__
    if is_standard(code.co_filename):
        if function.__globals__ is vars(functools):  # what `total_ordering` adds to a class
            return re.fullmatch(r"_[lg][te]_from_[lg][te]", code.co_name) is not None
        owner = code.co_qualname.partition(".")[0]
        return owner in _STAGED_CLASSES.get(function.__globals__.get("__name__"), ())
    return not current().library.owns(function)


def is_user_class(cls: type) -> bool:
    """Whether all that an instance holds is attributes, and Python code makes it."""
    if cls is types.SimpleNamespace:
        return True
    if is_standard_module(cls.__module__):
        return cls.__name__ in _STAGED_CLASSES.get(cls.__module__, ())
    is_foreign = current().library.owns(cls) or fronts_compiled_code(cls.__module__)
    return not is_foreign and _is_made_by_python(cls.__mro__[:-1])


def fronts_compiled_code(module: str) -> bool:
    """Whether it is part of an installed package with extension modules, such as pandas.

    Such a package is best left to itself, unless the compiled function is its own, or it defines
    models. A `Program` must be one graph, so it leaves out nothing.
    """
    trace, name = current(), module.partition(".")[0]
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    if not is_installed(file) or trace.library.hides(module) or trace.guards.history.is_snapshot:
        return False
    if trace.place.is_in_library and has_tensor_inputs():
        return False  # A model calls it.
    folder, entry = os.path.dirname(file) + os.sep, trace.remarks.entry
    if entry is not None and entry.file.startswith(folder):
        return False
    return _has_extensions(name) and not trace.library.has_models_in(name)


def has_tensor_inputs() -> bool:
    return any(isinstance(each.value.type, TensorType) for each in current().guards.inputs)


@functools.cache
def _has_extensions(package: str) -> bool:
    parts = (part for name, part in list(sys.modules.items()) if name.startswith(f"{package}."))
    files = (str(getattr(part, "__dict__", {}).get("__file__")) for part in parts)
    return any(file.endswith(tuple(EXTENSION_SUFFIXES)) for file in files)


def is_container_subclass(cls: type) -> bool:
    """Whether it is like a user's class, but for the entries that `container_subclasses` stages."""
    if not issubclass(cls, dict | list) or hasattr(cls, "__missing__"):
        return False
    own = [base for base in cls.__mro__ if base not in (OrderedDict, dict, list, object)]
    is_foreign = is_standard_module(cls.__module__) or current().library.owns(cls)
    return not is_foreign and _is_made_by_python(own)


def _is_made_by_python(bases: Iterable[type]) -> bool:
    native = (types.BuiltinFunctionType, types.WrapperDescriptorType)
    return not any(
        "__del__" in vars(base)
        or isinstance(vars(base).get("__new__"), native)
        or isinstance(vars(base).get("__init__"), native)
        or isinstance(vars(base).get("__call__"), native)
        or not base.__flags__ & _HEAP_TYPE
        for base in bases
    )


def is_instance(thing: Any) -> bool:
    """Whether this is an object whose attributes and methods staging follows."""
    kind = type(thing)
    if kind in (*objects.CONTAINERS, *MAPPINGS, types.FunctionType, types.CellType):
        return False
    if is_tuple(thing) or isinstance(thing, enum.Enum):
        return kind is not tuple
    if isinstance(thing, type | Symbolic):
        return False
    return bool(heap.allocation_of(thing)) or (is_outside(thing) and not is_unique(thing))


def has_own_protocols(thing: Any) -> bool:
    """Whether a builtin that shows, compares or measures this object may run the user's code."""
    return _has_own(thing, _PROTOCOLS.__contains__)


def has_own_special_methods(thing: Any) -> bool:
    """Any that an operator or a library may call."""
    return _has_own(thing, lambda name: name.startswith("__") and name not in _UNASKED)


def shows_itself(value: Any) -> bool:
    """Whether the text of this plain data may come from the user's code, and so may change."""
    trace = current()
    if trace.guards.history.is_snapshot or trace.place.is_in_library:
        return False
    pending, seen = [value], {id(value)}
    for part in pending:
        if (is_tuple(part) or type(part) in (list, dict)) and not is_outside(part):
            inner = {id(x): x for x in (part.values() if type(part) is dict else part)}
            pending += (x for key, x in inner.items() if key not in seen)
            seen.update(inner)
    return any(_has_own(part, _SHOWING.__contains__) for part in pending)


def _has_own(thing: Any, is_wanted: Callable[[str], bool]) -> bool:
    if isinstance(thing, Staged) or type(thing) is Deque or not is_instance(thing):
        return False
    entries = (entry for base in type(thing).__mro__[:-1] for entry in vars(base).items())
    members = (getattr(x, "fget", x) for name, x in entries if is_wanted(name))
    functions = (member for member in members if type(member) is types.FunctionType)
    return any(is_rewritable(f) and f.__code__.co_filename != "<string>" for f in functions)


def is_outside(thing: Any) -> bool:
    return id(thing) in current().guards.objects


def class_of(thing: Any) -> Any:
    """The class at run time, or None if that is not known."""
    if isinstance(thing, Symbolic):
        return thing.python_class
    if isinstance(thing, StandIn):
        return thing.stands_for
    return deque if type(thing) is Deque else type(thing)


def is_generated(function: Any) -> bool:
    """Whether `dataclasses` or `namedtuple` wrote this method."""
    code = getattr(function, "__code__", None)
    if code is None or code.co_filename != "<string>":
        return False
    return bool(code.co_qualname.startswith("__create_fn__")) or function.__name__ == "__new__"


_OBJECT_METHODS = ("__getattribute__", "__setattr__", "__delattr__")


def is_inherited_method(method: Any, owner: Any) -> bool:
    """Whether this is a method of a dict's or list's, and `owner` is such an instance."""
    if getattr(method, "__objclass__", None) not in (dict, OrderedDict, list):
        return False
    is_staged = objects.has_entries(type(owner)) and is_instance(owner)
    return is_staged and method.__name__ not in _OBJECT_METHODS


def rebound_variables(code: types.CodeType) -> set[str]:
    """The names of closure variables that this code, or code in it, assigns or deletes."""
    steps = dis.get_instructions(code)
    own = {step.argval for step in steps if step.opname in ("STORE_DEREF", "DELETE_DEREF")}
    nested = (constant for constant in code.co_consts if isinstance(constant, types.CodeType))
    return own.union(*map(rebound_variables, nested))


def name_of(function: Any) -> str:
    if isinstance(function, Staged):
        return "call"
    return _own_name(function) or type(function).__name__


def _own_name(thing: Any) -> Any:
    """Eager code does not ask for it, so a `__getattr__` of the user's must not run."""
    if not hasattr(type(thing), "__getattr__") or isinstance(thing, type | CompiledFunction):
        return getattr(thing, "__name__", None)
    try:
        return object.__getattribute__(thing, "__name__")
    except AttributeError:
        return None


def is_library_module(name: str) -> bool:
    is_known = name.partition(".")[0] in ("numpy", "scipy", "vitrify")
    return is_known or is_standard_module(name) or current().library.hides(name)


def is_sequence(thing: Any) -> bool:
    return type(thing) is list or is_tuple(thing)


def is_mapping(thing: Any) -> bool:
    return type(thing) in MAPPINGS


def is_container(thing: Any) -> bool:
    return (
        is_sequence(thing)
        or is_mapping(thing)
        or type(thing) is set
        or isinstance(thing, StagedContainer)
    )


def leaves(value: Any, holders: tuple[int, ...] = ()) -> Iterator[Any]:
    """What is in this plain data. A container that holds itself is a leaf of itself."""
    kind = type(value)
    if is_outside(value) or id(value) in holders:
        yield value
    elif is_sequence(value) or kind is dict or kind is set:
        for item in value.values() if kind is dict else value:
            yield from leaves(item, (*holders, id(value)))
    elif kind is slice:
        yield from leaves((value.start, value.stop, value.step))
    else:
        yield value
