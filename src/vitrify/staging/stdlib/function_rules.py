"""Rules for what makes, wraps and inspects functions and classes."""

from __future__ import annotations

import copy
import dataclasses
import functools
import inspect
import operator
import types
import typing
from collections import namedtuple
from collections.abc import Callable
from typing import Any

from vitrify.signature.access import FIELD
from vitrify.signature.markers import UNBOUND
from vitrify.staging.containers import plain
from vitrify.staging.containers.plain import adopt
from vitrify.staging.core import demands, heap, kinds
from vitrify.staging.core.exceptions import eagerly
from vitrify.staging.core.ladders import STORAGE
from vitrify.staging.core.library import Unsupported
from vitrify.staging.core.seams import Rule, in_python
from vitrify.staging.core.trace import current
from vitrify.staging.core.values import Staged
from vitrify.staging.outside import sources
from vitrify.staging.prelude import builtin_loops
from vitrify.staging.python import attributes, classes


def _update_wrapper(wrapper: Any, wrapped: Any, *args: Any, **kwargs: Any) -> Any:
    """Only the names and `__wrapped__` are copied: other attributes would escape their guards."""
    if not heap.allocation_of(wrapper):
        raise Unsupported
    if kinds.is_instance(wrapper):
        heap.touch(wrapper)
    if not isinstance(wrapped, Staged):
        kwargs = kwargs | {"updated": ()} if kinds.is_outside(wrapped) and not args else kwargs
        eagerly(functools.update_wrapper, wrapper, wrapped, *args, **kwargs)
    wrapper.__wrapped__ = wrapped
    return wrapper


def _at_once(function: Callable[..., Any]) -> Rule:
    """For functions that only build or decorate definitions."""

    def build(*args: Any, **kwargs: Any) -> Any:
        leaves = kinds.leaves(plain.data((args, kwargs)))
        if not all(kinds.is_constant(leaf) or type(leaf) is types.FunctionType for leaf in leaves):
            raise Unsupported
        made = eagerly(function, *args, **kwargs)
        if function is dataclasses.dataclass and not isinstance(made, type):
            return functools.partial(function, **kwargs)
        return classes.new_class(made) if isinstance(made, type) else made

    return Rule(build)


def _getter(function: Callable[..., Any]) -> Rule:
    def make(*keys: Any) -> Any:
        return functools.partial(function, keys)

    return Rule(make, splits=0)


def _partial(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if STORAGE.is_on_host(functools.partial):
        raise Unsupported
    return heap.make_partial(function, *args, **kwargs)


def _wraps(wrapped: Any, **kwargs: Any) -> Any:
    return functools.partial(functools.update_wrapper, wrapped=wrapped, **kwargs)


def _method_caller(name: Any, /, *args: Any, **kwargs: Any) -> Any:
    return functools.partial(builtin_loops.call_method, name, args, tuple(kwargs.items()))


def _method(function: Any, receiver: Any, /) -> Any:
    if isinstance(function, Staged):
        raise Unsupported
    return eagerly(types.MethodType, function, receiver)


def _bound_function(function: Any, receiver: Any, cls: Any = None, /) -> Any:
    return function if receiver is None else _method(function, receiver)


def _signature(function: Any, /) -> Any:
    """Known while staging, for a plain function from outside, under guards on all it depends on."""
    if type(function) is types.MethodType and type(function.__func__) is types.FunctionType:
        _signature(function.__func__)
        return inspect.signature(function)
    if type(function) is not types.FunctionType:
        raise Unsupported
    if attributes.field(function, "__signature__") is not UNBOUND:
        raise Unsupported
    if (wrapped := attributes.field(function, "__wrapped__")) is not UNBOUND:
        return _signature(wrapped)
    keyword_defaults = tuple((function.__kwdefaults__ or {}).values())
    if heap.allocation_of(function) or not kinds.is_plain_key(keyword_defaults):
        raise Unsupported
    try:
        signature = inspect.signature(function)
    except Exception:  # A lazy annotation may fail now, and no longer on a later call.
        raise Unsupported from None
    guards, source = current().guards, sources.source_of(function)
    for name in ("__code__", "__defaults__"):
        guards.require_is(source.part(FIELD, name), getattr(function, name))
    for name in ("__kwdefaults__", "__annotations__"):
        guards.require_equal(source.part(FIELD, name), copy.copy(getattr(function, name)))
    return signature


def _binder(bind: Callable[..., Any]) -> Rule:
    def staged(signature: Any, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(signature, Staged) or STORAGE.is_on_host(current().place.site):
            raise Unsupported
        bound = eagerly(bind, signature, *args, **kwargs)
        bound.arguments = adopt(bound.arguments)
        return heap.register(bound)

    return Rule(staged)


def _of_class(function: Callable[..., Any]) -> Rule:
    """For a function that looks only at the class of an instance."""

    def staged(thing: Any, /) -> Any:
        if (cls := thing if isinstance(thing, type) else kinds.class_of(thing)) is None:
            raise Unsupported
        return eagerly(function, cls)

    return Rule(staged)


def _on_constants(function: Callable[..., Any]) -> Rule:
    return Rule(lambda *args: eagerly(function, *demands.key_of(args)))


def rules() -> dict[Any, Rule]:
    definers = (property, staticmethod, classmethod, namedtuple, dataclasses.dataclass)
    return {
        **{function: _at_once(function) for function in definers},
        **{function: _on_constants(function) for function in (typing.get_origin, typing.get_args)},
        functools.partial: Rule(_partial, splits=0),
        functools.update_wrapper: Rule(_update_wrapper),
        functools.wraps: Rule(_wraps),
        operator.call: in_python(builtin_loops.call),
        operator.itemgetter: _getter(builtin_loops.get_items),
        operator.attrgetter: _getter(builtin_loops.get_attributes),
        operator.methodcaller: Rule(_method_caller),
        types.MethodType: Rule(_method, splits=2),
        types.FunctionType.__get__: Rule(_bound_function, splits=2),
        inspect.signature: Rule(_signature),
        inspect.Signature.bind: _binder(inspect.Signature.bind),
        inspect.Signature.bind_partial: _binder(inspect.Signature.bind_partial),
        dataclasses.fields: _of_class(dataclasses.fields),
        dataclasses.is_dataclass: _of_class(dataclasses.is_dataclass),
    }
