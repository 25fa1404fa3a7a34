"""Rules for the builtins that look at objects, and for `operator`."""

from __future__ import annotations

import abc
import inspect
import operator
import sys
import traceback
import types
import typing
from collections.abc import Callable
from os import getenv
from typing import Any, NoReturn

from vitrify.errors import StagingError
from vitrify.ir import BOOL, INT, ArrayType
from vitrify.signature import markers
from vitrify.signature.markers import UNBOUND
from vitrify.staging.containers import given_tables, plain
from vitrify.staging.core import heap, kinds
from vitrify.staging.core.choices import negate
from vitrify.staging.core.demands import key_of
from vitrify.staging.core.emission import check
from vitrify.staging.core.exceptions import eagerly
from vitrify.staging.core.library import Forecast, Unsupported
from vitrify.staging.core.recovery import OverBudget, Recovery
from vitrify.staging.core.seams import Rule, apply
from vitrify.staging.core.trace import current, refuse, state
from vitrify.staging.core.values import (
    MappingView,
    Span,
    Staged,
    Super,
    is_numeric,
    is_opaque,
    is_tensor,
)
from vitrify.staging.outside import admission, host_calls, sources
from vitrify.staging.outside.checkpoints import Running
from vitrify.staging.outside.reads import ReadAgain
from vitrify.staging.prelude import builtin_loops
from vitrify.staging.python import attributes, classes, foreign_calls, iteration, operators

_NO_FRAME = "Compiled code has no Python frame for this function to look at."
_WITHOUT_FRAME = (
    "Use the variables directly, or do this in a function marked with @vitrify.not_to_static."
)


def _by_special_method(name: str) -> Rule:
    def dispatch(thing: Any, /, *args: Any) -> Any:
        if kinds.is_instance(thing) and (method := attributes.special_method(thing, name)):
            return apply(method, *args)
        raise Unsupported

    return Rule(dispatch)


def _len(thing: Any, /) -> Any:
    if kinds.is_instance(thing) and (method := attributes.special_method(thing, "__len__")):
        return apply(method)
    if type(thing) is Span:
        return iteration.span_length(thing)
    thing = thing.mapping if type(thing) is MappingView else thing
    if not kinds.is_container(thing):
        raise Unsupported
    return plain.length(given_tables.if_large(thing) or thing)


def _range(*bounds: Any) -> Any:
    if not 1 <= len(bounds) <= 3:
        raise Unsupported
    numbers = [apply(operator.index, bound) for bound in bounds]
    if not any(isinstance(number, Staged) for number in numbers):
        return eagerly(range, *numbers)
    start, stop, step = (0, *numbers, 1) if len(numbers) == 1 else (*numbers, 1)[:3]
    check(apply(operator.ne, step, 0), ValueError, "range() arg 3 must not be zero")
    return Span(start, stop, step)


def _isinstance(thing: Any, classes: Any, /) -> Any:
    cls, known = kinds.class_of(thing), key_of(classes)
    if cls is None:
        raise Unsupported
    members = typing.get_args(known) if type(known) is types.UnionType else known
    if type(members) is tuple and any(map(_judges_instances, members)):
        return apply(builtin_loops.is_instance_of_any, thing, members)
    if _judges_instances(known):
        return _judged(thing, known)
    found = (
        eagerly(isinstance, thing, known) if cls is type(thing) else eagerly(issubclass, cls, known)
    )
    return found or _is_registered(cls, known)


def _issubclass(cls: Any, classes: Any, /) -> Any:
    if not (isinstance(cls, type) and isinstance(classes, abc.ABCMeta)):
        raise Unsupported
    return eagerly(issubclass, cls, classes) or _is_registered(cls, classes)


def _is_registered(cls: type, base: Any) -> Any:
    """A class that is no subclass now may be registered later, or by this very call."""
    if not (isinstance(base, abc.ABCMeta) and (_is_users(base) or _is_users(cls))):
        return False
    if current().effects.has_disturbed:
        return host_calls.call(issubclass, (cls, base), {}, Forecast(BOOL, pure=False))
    return admission.answer(issubclass, (cls, base))


def _is_users(cls: type) -> bool:
    return not (current().place.is_in_library or kinds.is_library_module(cls.__module__))


def _judges_instances(cls: Any) -> bool:
    """Whether `isinstance` with this class looks at more than the object's class."""
    if not isinstance(cls, type) or not _is_users(cls):
        return False
    if isinstance(cls, type(typing.Protocol)):
        return bool(getattr(cls, "_is_protocol", 0) and getattr(cls, "_is_runtime_protocol", 0))
    return type(cls).__instancecheck__ not in (
        type.__instancecheck__,
        abc.ABCMeta.__instancecheck__,
    )


def _judged(thing: Any, cls: type) -> Any:
    if not isinstance(cls, type(typing.Protocol)):
        method = attributes.special_method(cls, "__instancecheck__")
        return kinds.class_of(thing) is cls or _bool(apply(method, thing))
    if kinds.is_instance(thing) or isinstance(thing, Staged):
        return host_calls.call(isinstance, (thing, cls), {}, Forecast(BOOL, pure=False))
    return eagerly(isinstance, thing, cls)


def _type(thing: Any, /) -> Any:
    if (cls := kinds.class_of(thing)) is None:
        raise Unsupported
    return cls


def _callable(thing: Any, /) -> bool:
    return any("__call__" in vars(base) for base in _type(thing).__mro__)


def _getattr(owner: Any, name: Any, default: Any = UNBOUND, /) -> Any:
    if type(known := key_of(name)) is not str or (is_opaque(owner) and default is not UNBOUND):
        raise Unsupported
    if default is UNBOUND:
        return attributes.get_attribute(owner, known)
    if is_numeric(owner) and not is_tensor(owner):
        return attributes.get_attribute(owner, known) if _hasattr(owner, known) else default
    return apply(builtin_loops.attribute_or, owner, known, default)


def _hasattr(owner: Any, name: Any, /) -> Any:
    if is_numeric(owner) and not is_tensor(owner):
        return eagerly(hasattr, owner.python_class, key_of(name))
    return negate(operators.identical(_getattr(owner, name, markers.END), markers.END))


def _setattr(owner: Any, name: Any, value: Any = UNBOUND, /) -> None:
    attributes.set_attribute(owner, key_of(name), value)


def _on_instance(action: Callable[..., Any]) -> Rule:
    def method(owner: Any, name: Any, /, *value: Any) -> Any:
        if not kinds.is_instance(owner):
            raise Unsupported
        return action(owner, key_of(name), *value)

    return Rule(method)


def _vars(owner: Any = UNBOUND, /) -> Any:
    if owner is UNBOUND:
        _looks_at_frame()
    return attributes.get_attribute(owner, "__dict__")


def _object_new(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not kinds.is_user_class(cls):
        raise Unsupported
    return heap.register(eagerly(object.__new__, cls))


def _id(thing: Any, /) -> Any:
    is_function = type(thing) is types.FunctionType and not heap.allocation_of(thing)
    if is_function or (
        kinds.is_outside(thing) and current().place.is_in_library and callable(thing)
    ):
        admission.require_same(sources.source_of(thing))  # Libraries key tables by it.
        return id(thing)
    is_array = is_numeric(thing) and isinstance(thing.type, ArrayType)
    is_given = is_array and (not thing.created or thing.value in state(ReadAgain))
    if is_given or is_opaque(thing) or is_tensor(thing) or kinds.is_outside(thing):
        return host_calls.call(id, (thing,), {}, Forecast(INT))
    if isinstance(thing, Staged) or heap.allocation_of(thing):
        refuse("id() of a value made in compiled code has no meaning.", "Compare with `is`.")
    raise Unsupported


def _repr(thing: Any, /) -> Any:
    """Libraries show their objects in error messages, which must not make those opaque."""
    method = kinds.has_own_protocols(thing) and attributes.special_method(thing, "__repr__")
    if not (method and current().place.is_in_library) or kinds.is_generated(method.__func__):
        raise Unsupported
    return apply(method)


def _getenv(key: Any, default: Any = None) -> Any:
    if current().effects.has_disturbed:
        raise Unsupported
    value = admission.answer(getenv, (key_of(key),))
    return default if value is None else value


def _looks_at_frame(*args: Any, **kwargs: Any) -> NoReturn:
    refuse(_NO_FRAME, _WITHOUT_FRAME)


def _looks_at_stack(*args: Any, **kwargs: Any) -> NoReturn:
    """It may go on to its callers, so they stay Python too, with all their variables."""
    place = current().place
    if place.is_in_library:
        _looks_at_frame()
    state(Recovery).frames_read.update(each.function.__code__ for each in state(Running).calls[1:])
    raise OverBudget(StagingError(_NO_FRAME, _WITHOUT_FRAME, place.location), is_refusal=True)


def _operator(name: str, arity: int) -> Rule:
    def apply(*operands: Any) -> Any:
        if len(operands) != arity:
            raise Unsupported
        return operators.arithmetic(name, *operands)

    return Rule(apply, splits=0)


def _concatenate_in_place(left: Any, right: Any, /) -> Any:
    if kinds.is_container(left) and kinds.class_of(left) in (list, tuple):
        return operators.arithmetic("iadd", left, right)
    return foreign_calls.call_unknown(operator.iconcat, (left, right), {})


def _bool(thing: Any = False, /) -> Any:
    return operators.as_bool(operators.truth(thing))


def rules() -> dict[Any, Rule]:
    simple: dict[Any, Callable[..., Any]] = {
        **{len: _len, isinstance: _isinstance, issubclass: _issubclass},
        **{type: _type, callable: _callable, id: _id},
        **{getattr: _getattr, hasattr: _hasattr, setattr: _setattr, delattr: _setattr, vars: _vars},
        **dict.fromkeys([locals, globals, eval, exec, dir], _looks_at_frame),
        **dict.fromkeys([inspect.currentframe, inspect.stack, sys._getframe], _looks_at_stack),
        **dict.fromkeys([traceback.extract_stack, traceback.format_stack], _looks_at_stack),
        **dict.fromkeys([bool, operator.truth], _bool),
        getenv: _getenv,
        repr: _repr,
        super: lambda cls, receiver, /: Super(cls, receiver),
        type.__call__: classes.instantiate,
        object.__new__: _object_new,
        object.__init__: lambda instance, /: None,
        operator.not_: lambda thing, /: negate(operators.truth(thing)),
        operator.iconcat: _concatenate_in_place,
        operator.is_: operators.identical,
        operator.setitem: operators.set_item,
        operator.delitem: operators.set_item,
    }
    table = {function: Rule(rule) for function, rule in simple.items()}
    table |= {
        range: Rule(_range, splits=0),
        slice: Rule(lambda *bounds: eagerly(slice, *bounds), splits=0),
        typing.cast: Rule(lambda typ, val: val, splits=0),
        operator.contains: Rule(operators.contains, splits=2),
        operator.getitem: Rule(operators.get_item, splits=2),
        object.__getattribute__: _on_instance(attributes.instance_attribute),
        dict.__getattribute__: _on_instance(attributes.instance_attribute),
        object.__setattr__: _on_instance(attributes.set_instance_attribute),
    }
    for name in operators.METHOD_NAMES.values():
        arity = 1 if name in ("neg", "pos", "invert") else 2
        table[getattr(operator, f"__{name}__")] = _operator(name, arity)
    for function in (abs, float, int, complex, round, operator.index):
        table[function] = _by_special_method(f"__{function.__name__}__")
    return table
