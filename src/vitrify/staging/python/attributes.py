"""Attribute access by Python's own protocol, with each outside read guarded.

Properties, descriptors and `__getattr__` are calls like any other, so they are staged too.
"""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import functools
import inspect
import os
import random
import types
from collections import defaultdict, deque
from os import getenv
from typing import Any, NoReturn

import numpy as np

from vitrify import wrappers
from vitrify.ir import Value
from vitrify.signature import invocation, objects
from vitrify.signature.access import APPLIED, FIELD, NAME, SLOT
from vitrify.signature.guards import constant
from vitrify.signature.markers import UNBOUND
from vitrify.signature.objects import is_tuple
from vitrify.staging.containers import growth
from vitrify.staging.containers.plain import adopt
from vitrify.staging.containers.tables import StagedTable
from vitrify.staging.core import exceptions, heap, kinds
from vitrify.staging.core.exceptions import eagerly, throw
from vitrify.staging.core.facts import Rung
from vitrify.staging.core.ladders import STORAGE
from vitrify.staging.core.library import Unsupported
from vitrify.staging.core.protocols import SymbolicIterator
from vitrify.staging.core.recovery import Recovery
from vitrify.staging.core.seams import apply
from vitrify.staging.core.trace import current, refuse, state
from vitrify.staging.core.values import Encoded, Span, Staged, Super, is_numeric, is_tensor
from vitrify.staging.outside import (
    admission,
    foreign_code,
    opaque_fields,
    reads,
    shared_reads,
    sources,
    writes,
)
from vitrify.staging.prelude.builtin_loops import GeneratedManager
from vitrify.staging.python import foreign_calls
from vitrify.staging.regions import branches
from vitrify.staging.regions.branches import per_option

_IMMUTABLE_TYPE = 1 << 8
_CALLABLES = (types.FunctionType, wrappers.CompiledFunction, wrappers.HostFunction)
_C_METHODS = (types.MethodDescriptorType, types.WrapperDescriptorType)


def class_attribute(cls: type, name: str, after: type | None = None) -> Any:
    """The first definition along the method resolution order, unbound, or UNBOUND."""
    order = cls.__mro__
    for base in order[order.index(after) + 1 :] if after else order:
        if base is not cls:
            _guard_bases(cls)
        if base.__flags__ & _IMMUTABLE_TYPE or heap.allocation_of(base) or _is_library_class(base):
            found = vars(base).get(name, UNBOUND)
        else:
            found = reads.read(sources.namespace_of(base), NAME, name)
        if found is not UNBOUND:
            return found
    return UNBOUND


def _guard_bases(cls: type) -> None:
    """Assigning to `__bases__`, here or further up, gives the class a new `__mro__`."""
    guards, key = current().guards, (id(cls), "__mro__")
    is_fixed = cls.__flags__ & _IMMUTABLE_TYPE or heap.allocation_of(cls) or _is_library_class(cls)
    # Python lets no class that derives from `object` alone take a base with attributes of its own.
    if is_fixed or cls.__bases__ == (object,) or key in guards.reads:
        return
    source, order = constant(cls, f"{cls.__name__}.__bases__"), cls.__mro__
    guards.reads[key] = source, None
    guards.require_is(source.part(APPLIED, vars(type)["__mro__"].__get__), order)


def _is_library_class(cls: type) -> bool:
    return cls.__module__.startswith(("numpy", "scipy", "enum", "abc", "typing"))


def special_method(owner: Any, name: str) -> Any:
    """A method that Python looks up on the class, bound, if Python code defines it. Else None."""
    found = class_attribute(type(owner), name)
    if kinds.is_inherited_method(found, owner):
        return types.MethodType(found, owner)
    if found is UNBOUND or found is None or isinstance(found, _C_METHODS):
        return None
    return _bound(found, owner, type(owner), name)


def _bound(found: Any, owner: Any, cls: type, name: str) -> Any:
    """`found.__get__(owner, cls)`. The owner is None for a lookup on the class itself."""
    kind = type(found)
    if kind is staticmethod or kind is classmethod:
        function = field(found, "__func__")
        if kind is classmethod and not callable(function):  # Releases differ on what that gives.
            return foreign_calls.call_unknown(getattr, (cls, name), {})
        return function if kind is staticmethod else types.MethodType(function, cls)
    if owner is None and not kinds.is_instance(found):
        if isinstance(found, Staged) and hasattr(found.known_class, "__get__"):
            return foreign_calls.call_unknown(getattr, (cls, name), {})
        return found.__get__(None, cls) if kind is types.ClassMethodDescriptorType else found
    if kind is property:
        getter = field(found, "fget")
        if getter is None:
            throw(AttributeError(f"property '{name}' of '{cls.__name__}' object has no getter"))
        return apply(getter, owner)
    if (
        kind is functools.cached_property
        and kinds.is_instance(owner)
        and objects.namespace(owner) is not None
    ):
        _store(owner, name, None, value := apply(field(found, "func"), owner))
        return value
    if kind is types.MemberDescriptorType and kinds.is_instance(owner):
        return branches.unless_missing(_slot(found, owner), lambda: _missing(owner, name))
    if issubclass(kind, (types.FunctionType, *_C_METHODS, kinds.CACHE_WRAPPER)) or (
        isinstance(found, wrappers.CompiledFunction | wrappers.HostFunction) and found.binds
    ):
        return types.MethodType(found, owner)
    if kinds.is_instance(found):
        getter = special_method(found, "__get__")
        return found if getter is None else apply(getter, owner, cls)
    if not hasattr(kinds.class_of(found), "__get__"):
        return found
    if is_tuple(owner) and not isinstance(found, Staged):
        return eagerly(found.__get__, owner, cls)
    if isinstance(owner, enum.Enum) and name in ("name", "value"):
        return reads.read(owner, FIELD, name)
    return foreign_calls.call_unknown(getattr, (owner, name), {})


def field(owner: Any, name: str) -> Any:
    """An attribute that C code keeps, such as a function's name."""
    if heap.allocation_of(owner) or _made_here(owner):
        return getattr(owner, name, UNBOUND)
    return reads.read(owner, FIELD, name)


def _made_here(descriptor: Any) -> bool:
    if type(descriptor) not in (property, staticmethod, classmethod):
        return False
    parts = ("__func__", "fget", "fset")
    return any(heap.allocation_of(getattr(descriptor, part, None)) for part in parts)


def _slot(slot: Any, owner: Any) -> Any:
    if kinds.is_outside(owner):
        return reads.read(owner, SLOT, slot)
    return objects.slot_value(slot, owner)


def _missing(owner: Any, name: str) -> NoReturn:
    cls = kinds.class_of(owner)
    if cls is GeneratedManager:
        heap.run_on_host(owner)
    if cls is deque and hasattr(deque, name):
        heap.keep_at_run_time(owner)
    throw(AttributeError(f"'{cls.__name__}' object has no attribute '{name}'", name=name))


def _own_attribute(owner: Any, name: str, default: Any = UNBOUND) -> Any:
    if is_tuple(owner) or (own := objects.namespace(owner)) is None:
        return UNBOUND
    if heap.allocation_of(owner):
        return own.get(name, UNBOUND)
    shared_reads.note_default(sources.namespace_of(owner), name, default)
    return reads.read(sources.namespace_of(owner), NAME, name)


def _is_data_descriptor(found: Any) -> bool:
    cls = kinds.class_of(found)
    return hasattr(cls, "__set__") or hasattr(cls, "__delete__")


@per_option
def get_attribute(owner: Any, name: str) -> Any:
    if name == "__class__" and (cls := kinds.class_of(owner)):
        return cls
    if is_tensor(owner):
        return foreign_calls.call_library(getattr, (owner, name), {})
    if isinstance(owner, types.ModuleType):
        return _module_attribute(owner, name)
    if type(owner) is Super:
        return _super_attribute(owner.receiver, owner.cls, name)
    if isinstance(owner, type):
        return _attribute_of_class(owner, name)
    if kinds.is_instance(owner):
        if custom := special_method(owner, "__getattribute__"):
            return apply(custom, name)
        return instance_attribute(owner, name)
    if type(owner) is types.FunctionType and name == "__get__":
        return types.MethodType(types.FunctionType.__get__, owner)
    if type(owner) is types.FunctionType and name == "__dict__" and not heap.allocation_of(owner):
        return foreign_calls.call_unknown(
            getattr, (owner, name), {}
        )  # It must not be a second way in.
    if type(owner) is types.FunctionType and name in ("__annotations__", "__annotate__"):
        heap.require_annotations(owner)
    if type(owner) is functools.partial and not hasattr(owner, name):
        return foreign_calls.call_on_host(getattr, (_real_partial(owner), name), {})
    if type(owner) is inspect.Signature and name == "parameters":  # It never changes.
        return adopt(dict(owner.parameters))
    if isinstance(owner, (*_CALLABLES, *kinds.DESCRIPTIONS)):
        return branches.unless_missing(field(owner, name), lambda: _missing(owner, name))
    return _builtin_attribute(owner, name)


def _real_partial(owner: Any) -> Any:
    """Staging takes a partial for its function and arguments. Only a real one has attributes."""
    if admission.source_of_record(owner) is None:
        STORAGE.restart(functools.partial, Rung.HOST)
    return owner


def _is_staged_hook(module: types.ModuleType) -> bool:
    """For one graph, a guard may call it, unless the function has had effects by then."""
    trace = current()
    is_late = trace.effects.impure_calls and not trace.guards.history.is_snapshot
    is_wanted = bool(is_late or state(Recovery).run_apart)
    return is_wanted and foreign_code.is_users_module(module.__name__)


def _module_attribute(module: types.ModuleType, name: str) -> Any:
    found = reads.read_global(sources.namespace_of(module), name)
    if found is UNBOUND:  # A module may load its parts on demand.
        if "__getattr__" in vars(module) and _is_staged_hook(module):
            return apply(reads.read_global(sources.namespace_of(module), "__getattr__"), name)
        found = reads.read(module, FIELD, name)
    return branches.unless_missing(found, lambda: eagerly(getattr, module, name))


@per_option
def _super_attribute(receiver: Any, after: type, name: str) -> Any:
    on_class = isinstance(receiver, type) and issubclass(receiver, after)
    cls = receiver if on_class else kinds.class_of(receiver)
    if cls is None or (isinstance(receiver, Staged) and not is_tensor(receiver)):
        return apply(getattr, foreign_calls.call_on_host(super, (after, receiver), {}), name)
    found = class_attribute(cls, name, after=after)
    if found is UNBOUND:
        throw(AttributeError(f"'super' object has no attribute '{name}'"))
    return _bound(found, None if on_class else receiver, cls, name)


def _attribute_of_class(cls: type, name: str) -> Any:
    if issubclass(cls, enum.Enum) or _is_data_descriptor(class_attribute(type(cls), name)):
        found = field(cls, name)
    elif (found := class_attribute(cls, name)) is not UNBOUND:
        return _bound(found, None, cls, name)
    elif (found := class_attribute(type(cls), name)) is not UNBOUND:
        return _bound(found, cls, type(cls), name)
    return eagerly(getattr, cls, name) if found is UNBOUND else found


def instance_attribute(owner: Any, name: str) -> Any:
    """`object.__getattribute__`, and then `__getattr__`."""
    if name == "__dict__":
        return attributes_of(owner)
    cls = type(owner)
    found = class_attribute(cls, name)
    if _is_data_descriptor(found):
        return _bound_or_fallback(found, owner, name)

    if found is UNBOUND and _may_have_been_added(owner, name):
        return foreign_calls.call_unknown(getattr, (owner, name), {})

    def inherited() -> Any:
        if found is not UNBOUND:
            return _bound(found, owner, cls, name)
        fallback = special_method(owner, "__getattr__")
        return apply(fallback, name) if fallback else _missing(owner, name)

    return branches.unless_missing(_own_attribute(owner, name, found), inherited)


def _bound_or_fallback(found: Any, owner: Any, name: str) -> Any:
    """An `AttributeError` from a property or an empty slot leads to `__getattr__` too."""
    cls = type(owner)
    if not hasattr(cls, "__getattr__"):
        return _bound(found, owner, cls, name)
    fallback = special_method(owner, "__getattr__")
    if type(found) is types.MemberDescriptorType:
        return branches.unless_missing(_slot(found, owner), lambda: apply(fallback, name))
    place = current().place
    try:
        return _bound(found, owner, cls, name)
    except AttributeError as error:
        if not exceptions.is_users(error):
            raise
    current().place = place
    return apply(fallback, name)


def _may_have_been_added(owner: Any, name: str) -> bool:
    """Whether an attribute is missing now, but host code that runs first could have set it."""
    if not kinds.is_outside(owner) or (own := objects.namespace(owner)) is None or name in own:
        return False
    if special_method(owner, "__getattr__") or special_method(owner, "__getattribute__"):
        return False
    return reads.is_left_to_host_code(own, NAME, name)


def attributes_of(owner: Any) -> Any:
    """`vars(owner)`."""
    if objects.namespace(owner) is None:
        _missing(owner, "__dict__")
    if allocation := heap.allocation_of(owner):
        growth.give_up_late_attributes(allocation.site)
        own = heap.register(objects.namespace(owner), allocation.site)
        current().allocations[id(own)].owner = owner
        return own
    return sources.namespace_of(owner)


def _builtin_attribute(owner: Any, name: str) -> Any:
    cls = kinds.class_of(owner)
    bases = cls.__mro__ if cls else ()
    found: Any = next((vars(base)[name] for base in bases if name in vars(base)), UNBOUND)
    if name == "__next__" and isinstance(owner, SymbolicIterator):
        return functools.partial(next, owner)
    if type(owner) is Span and name in ("start", "stop", "step"):
        return getattr(owner, name)
    if isinstance(owner, BaseException) and name in ("add_note", "with_traceback"):
        heap.change_exception()
    if type(owner) is defaultdict and name == "default_factory" and heap.allocation_of(owner):
        return owner.default_factory
    if type(owner) is StagedTable and (method := owner.own_method(name)):
        return method
    if name == "get" and cls is type(os.environ) and admission.is_object(owner, os.environ):
        return getenv  # the real one, whatever has been patched in since
    if cls is random.Random and found in (cls.choice, cls.shuffle):
        return types.MethodType(found, owner)
    if isinstance(owner, Staged) and owner.is_opaque:
        methods = (types.FunctionType, kinds.CACHE_WRAPPER, *_C_METHODS)
        if isinstance(found, methods) or _is_library_method(found):
            return types.MethodType(invocation.ByName(found, name), owner)
        with contextlib.suppress(Unsupported):
            return opaque_fields.read(owner, name)
        attribute = foreign_calls.call_on_host(getattr, (owner, name), {})
        if name == "extend" and isinstance(attribute, Staged):
            state(_OwnersOfExtend)[attribute.value] = owner
        return attribute
    if isinstance(found, _C_METHODS) or _is_library_method(found):
        return types.MethodType(found, owner)
    if is_numeric(owner):
        if found is UNBOUND:
            _missing(owner, name)
        return foreign_calls.call_library(getattr, (owner, name), {})
    is_record = heap.as_record(owner) and not isinstance(owner, Encoded)
    if kinds.is_constant(owner) or is_record or isinstance(owner, BaseException):
        return adopt(eagerly(getattr, owner, name))
    if found is UNBOUND and not isinstance(owner, Encoded):
        _missing(owner, name)
    return foreign_calls.call_on_host(getattr, (owner, name), {})


class _OwnersOfExtend(dict[Value, Staged]):
    pass


def owner_of_extend(method: Any) -> Any:
    """The opaque object whose `extend` this is, or None."""
    return state(_OwnersOfExtend).get(method.value) if isinstance(method, Staged) else None


def _is_library_method(found: Any) -> bool:
    is_method = callable(found) and hasattr(found, "__get__") and not isinstance(found, type)
    return is_method and not isinstance(found, staticmethod) and current().library.owns(found)


@per_option
def set_attribute(owner: Any, name: str, value: Any) -> None:
    """`owner.name = value`, or with UNBOUND `del owner.name`."""
    function, args = (delattr, (name,)) if value is UNBOUND else (setattr, (name, value))
    if kinds.is_instance(owner) and not is_tuple(owner):
        custom = special_method(owner, f"__{function.__name__}__")
        if custom is None:
            set_instance_attribute(owner, name, value)
        elif kinds.is_generated(custom.__func__) and dataclasses.is_dataclass(owner):
            throw(dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}"))
        else:
            apply(custom, *args)
    elif is_tuple(owner) and objects.namespace(owner) is not None and name not in owner._fields:
        refuse("This sets an attribute of a named tuple.", "Make it a field, and use `_replace`.")
    elif isinstance(owner, types.ModuleType):
        writes.write(sources.namespace_of(owner), NAME, name, value)
    elif is_numeric(owner):
        _set_on_array(owner, function, args)
    elif type(owner) is types.FunctionType and (allocation := heap.allocation_of(owner)):
        if allocation.escaped or current().scopes_since(allocation.time):
            refuse("This sets an attribute of a local function.", "Keep the value in a variable.")
        eagerly(function, owner, *args)
    elif type(owner) is types.FunctionType and value is not UNBOUND and not name.startswith("__"):
        writes.write(owner, FIELD, name, value)
    elif isinstance(owner, type) and heap.allocation_of(owner):
        refuse(
            "This sets an attribute of a class that the compiled function defines.",
            "Keep the value in a variable or an instance.",
        )
    elif isinstance(owner, BaseException):
        heap.change_exception()
    elif type(owner) is functools.partial:
        foreign_calls.call_unknown(function, (_real_partial(owner), *args), {})
    elif isinstance(owner, np.dtype) and name == "names" and owner.names:
        refuse("This renames the fields of a dtype.", "Make a new dtype with those names.")
    elif isinstance(owner, Staged) and current().library.owns(owner.python_class):
        foreign_calls.call_on_host(function, (owner, *args), {})  # The library may refuse it.
    else:
        foreign_calls.call_unknown(function, (owner, *args), {})


def _set_on_array(owner: Staged, function: Any, args: tuple[Any, ...]) -> None:
    try:
        foreign_calls.stage_natively(function, (owner, *args), {})
    except Unsupported:
        if args[0] in ("shape", "dtype", "strides"):
            refuse(
                f"Assigning to `.{args[0]}` here cannot be compiled.", "Use reshape() or view()."
            )
        foreign_calls.call_on_host(function, (owner, *args), {})


def set_instance_attribute(owner: Any, name: str, value: Any) -> None:
    """`object.__setattr__`, or with UNBOUND `object.__delattr__`."""
    found = class_attribute(type(owner), name)
    args = () if value is UNBOUND else (value,)
    if type(found) is property:
        method = field(found, "fset" if args else "fdel")
        if method is None:
            throw(
                AttributeError(
                    f"property '{name}' of '{type(owner).__name__}' object has no setter"
                )
            )
        apply(method, owner, *args)
    elif kinds.is_instance(found) and _is_data_descriptor(found):
        apply(get_attribute(found, "__set__" if args else "__delete__"), owner, *args)
    elif type(found) is not types.MemberDescriptorType and _is_data_descriptor(found):
        foreign_calls.call_unknown(setattr if args else delattr, (owner, name, *args), {})
    else:
        _store(owner, name, found if type(found) is types.MemberDescriptorType else None, value)


def _store(owner: Any, name: str, slot: Any, value: Any) -> None:
    if slot is None and objects.namespace(owner) is None:
        _missing(owner, name)
    if value is UNBOUND:
        present = _slot(slot, owner) if slot else _own_attribute(owner, name)
        branches.unless_missing(present, lambda: _missing(owner, name))
    access, key = (SLOT, slot) if slot else (NAME, name)
    if heap.allocation_of(owner):
        heap.touch(owner)
        access.put(owner if slot else objects.namespace(owner), key, value)
    else:
        writes.write(owner if slot else sources.namespace_of(owner), access, key, value)
