"""Making instances of the user's classes, and the methods that `dataclasses` writes."""

from __future__ import annotations

import dataclasses
import enum
import inspect
import operator
import sys
import types
from typing import Any

from vitrify.signature.objects import is_tuple
from vitrify.staging.containers import growth
from vitrify.staging.core import demands, heap, kinds, seams
from vitrify.staging.core.exceptions import eagerly
from vitrify.staging.core.ladders import STORAGE
from vitrify.staging.core.library import Forecast, Unsupported
from vitrify.staging.core.protocols import Use
from vitrify.staging.core.seams import apply
from vitrify.staging.core.trace import current, refuse
from vitrify.staging.core.values import is_scalar, options_in
from vitrify.staging.outside import foreign_code, host_calls, local_classes
from vitrify.staging.python import (
    attributes,
    container_subclasses,
    foreign_calls,
    functions,
    operators,
)
from vitrify.staging.regions import branches

_COMPARISONS = ("__eq__", "__lt__", "__le__", "__gt__", "__ge__")


def is_staged_class(cls: type) -> bool:
    is_named_tuple = issubclass(cls, tuple) and hasattr(cls, "_make")
    is_special = is_named_tuple or issubclass(cls, BaseException | enum.Enum)
    return is_special or kinds.is_user_class(cls) or kinds.is_container_subclass(cls)


def construct(cls: type, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if issubclass(cls, BaseException):
        return _exception(cls, args, kwargs)
    if issubclass(cls, enum.Enum):
        return _member(cls, args, kwargs)
    if custom := attributes.special_method(cls, "__call__"):
        return seams.call(custom, args, kwargs)
    return instantiate(cls, *args, **kwargs)


def _member(cls: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    has_hook = foreign_code.is_users_module(getattr(cls._missing_, "__module__", "enum"))
    try:
        given = demands.key_of(args)
    except Unsupported:
        return host_calls.call(cls, args, kwargs, None if has_hook else Forecast())
    is_known = all(isinstance(x, cls) or x in cls._value2member_map_ for x in given)
    if has_hook and not (is_known or current().guards.history.is_snapshot):
        return host_calls.call(cls, args, kwargs, None)
    return eagerly(cls, *given, **kwargs)


def instantiate(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`type.__call__`."""
    site = current().place.site
    if STORAGE.is_on_host(site):
        made = foreign_calls.call_unknown(type.__call__, (cls, *args), kwargs)
        made.known_class = cls if cls.__new__ is object.__new__ else None
        return made
    if cls is types.SimpleNamespace:
        return heap.register(eagerly(cls, *args, **kwargs))
    allocate = attributes.get_attribute(cls, "__new__")
    if allocate is dict.__new__ or allocate is list.__new__:
        instance = container_subclasses.allocate(cls)
    elif allocate is object.__new__:
        instance = growth.with_room(heap.register(eagerly(allocate, cls)), site)
    else:
        instance = seams.call(allocate, (cls, *args), kwargs)
        if (allocation := heap.allocation_of(instance)) and kinds.is_instance(instance):
            allocation.site = site
    is_ours = type(instance) is cls or issubclass(kinds.class_of(instance) or object, cls)
    if not is_ours or is_tuple(instance):
        return instance
    if initialise := attributes.special_method(instance, "__init__"):
        seams.call(initialise, args, kwargs)
    elif allocate is object.__new__ and (args or kwargs):
        eagerly(cls, *args, **kwargs)  # for its TypeError
    return instance


def _exception(cls: type, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A real exception where it can be made now, so that a `try` can handle it now."""
    is_plain = not any(
        isinstance(getattr(cls, name), types.FunctionType) for name in ("__init__", "__new__")
    )
    is_known = not kwargs and all(map(kinds.is_constant, args))
    if is_plain and is_known and not STORAGE.is_on_host(BaseException):
        return eagerly(cls, *args)
    use = Use.STORED  # It keeps its arguments, which may change later.
    return host_calls.call(cls, args, kwargs, Forecast(pure=is_plain, result_class=cls), use=use)


def call_generated(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    functions.guard_definition(function)
    if function.__name__ not in ("__init__", "__new__"):
        return _compare_or_show(function, args, kwargs)
    copied = types.FunctionType(
        function.__code__, function.__globals__, None, None, function.__closure__
    )
    copied.__defaults__, copied.__kwdefaults__ = functions.defaults_for(function, len(args), kwargs)
    if function.__name__ == "__new__":
        return eagerly(copied, *args, **kwargs)
    bound = eagerly(inspect.signature(copied).bind, *args, **kwargs)
    given = set(bound.arguments)
    bound.apply_defaults()
    instance, *_ = bound.arguments.values()
    owner = next(c for c in type(instance).__mro__ if _wraps(vars(c).get("__init__"), function))
    _initialise_fields(instance, owner, bound.arguments, given)
    return None


def _wraps(method: Any, function: Any) -> bool:
    return method is not None and inspect.unwrap(method, stop=lambda f: f is function) is function


def _initialise_fields(instance: Any, cls: Any, values: dict[str, Any], given: set[str]) -> None:
    frozen = cls.__dataclass_params__.frozen
    assign = attributes.set_instance_attribute if frozen else attributes.set_attribute
    fields = dataclasses.fields(cls)
    for field in fields:
        if field.default_factory is not dataclasses.MISSING and field.name not in given:
            assign(instance, field.name, apply(field.default_factory))
        elif field.init:
            assign(instance, field.name, values[field.name])
        elif field.default is not dataclasses.MISSING and "__slots__" in vars(cls):
            assign(instance, field.name, field.default)
    if hasattr(cls, "__post_init__"):
        names = {field.name for field in fields}
        only_for_init = [
            values[n] for n in cls.__dataclass_fields__ if n in values and n not in names
        ]
        apply(attributes.get_attribute(instance, "__post_init__"), *only_for_init)


def _compare_or_show(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = function.__name__
    if name in _COMPARISONS and kinds.class_of(args[-1]) not in (None, kinds.class_of(args[0])):
        return NotImplemented
    if name in _COMPARISONS and all(map(kinds.is_instance, args)) and len(args) == 2:
        owner = next(c for c in type(args[0]).__mro__ if vars(c).get(name) is function)
        names = [field.name for field in dataclasses.fields(owner) if field.compare]
        left, right = (tuple(attributes.get_attribute(side, n) for n in names) for side in args)
        if all(is_scalar(value) or kinds.is_plain_key(value) for value in options_in(left + right)):
            if name == "__eq__" and sys.version_info >= (3, 13):
                return operators.identical(*args) is True or _fields_equal(left, right)
            return apply(getattr(operator, name), left, right)
    return host_calls.call(function, args, kwargs, Forecast(pure=False))


def _fields_equal(left: tuple[Any, ...], right: tuple[Any, ...]) -> Any:
    """`a == b and c == d and ...`, as dataclasses compare from Python 3.13 on."""
    first = apply(operator.eq, left[0], right[0]) if left else True
    if len(left) < 2:
        return first
    return branches.branch(
        operators.truth(first), lambda: _fields_equal(left[1:], right[1:]), lambda: first
    )


def replace(instance: Any, /, **changes: Any) -> Any:
    """`dataclasses.replace`."""
    if not (kinds.is_instance(instance) and dataclasses.is_dataclass(instance)):
        raise Unsupported
    fields = dataclasses.fields(instance)
    if len(fields) != len(instance.__dataclass_fields__) or not all(f.init for f in fields):
        raise Unsupported
    kept = (field.name for field in fields if field.name not in changes)
    values = {name: attributes.get_attribute(instance, name) for name in kept}
    return seams.call(type(instance), (), values | changes)


def new_class(cls: type) -> type:
    """Take in a class whose `class` statement has just run."""
    for member in vars(cls).values():
        for function in local_classes.functions_in(member):
            if not kinds.is_outside(function):
                heap.register(function)
                for cell in function.__closure__ or ():
                    if not kinds.is_outside(cell):
                        heap.register(cell)
    made: type = heap.register(cls)
    return made


def check_class_body(values: tuple[Any, ...], callees: tuple[Any, ...]) -> None:
    """A class body runs while staging only, so it may use nothing but constants."""
    harmless = (dataclasses.field, enum.auto, property, staticmethod, classmethod)
    if all(map(kinds.is_constant, values)) and set(map(id, callees)) <= set(map(id, harmless)):
        return
    refuse(
        "The body of this class calls a function or reads a value that is not a constant.",
        "Define the class outside the compiled function.",
    )


def check_class_makers(makers: tuple[Any, ...]) -> None:
    """Making a class runs its metaclass and its bases' hook, but while staging only."""
    classes = [getattr(each, "__origin__", each) for each in makers]
    for cls in (each for each in classes if isinstance(each, type)):
        hooked = [base for base in cls.__mro__ if "__init_subclass__" in vars(base)]
        metaclass = cls if issubclass(cls, type) else type(cls)
        if not all(kinds.is_standard_module(each.__module__) for each in (metaclass, *hooked)):
            refuse(
                f"Making this class runs the metaclass or `__init_subclass__` of {cls.__name__}.",
                "Define the class outside the compiled function.",
            )
