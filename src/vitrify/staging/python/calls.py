"""What a call means while staging.

A callee is an op of the array library, a builtin with a rule, Python to rewrite, a pure builtin
on known arguments, or else a host call. Callees are found by identity, so every alias works.
"""

from __future__ import annotations

import contextlib
import functools
import types
import typing
import weakref
from collections import Counter, OrderedDict, defaultdict, deque
from typing import Any

import numpy as np

from vitrify import wrappers
from vitrify.ir import BOOL
from vitrify.signature import access, invocation
from vitrify.staging.core import kinds
from vitrify.staging.core.choices import narrow
from vitrify.staging.core.emission import check_or_refuse
from vitrify.staging.core.exceptions import throw
from vitrify.staging.core.library import Forecast, Unsupported
from vitrify.staging.core.seams import Rule, Seams, apply
from vitrify.staging.core.trace import current, state
from vitrify.staging.core.values import Choice, Staged, is_opaque
from vitrify.staging.data import mapped_calls
from vitrify.staging.outside import admission, error_settings, host_calls, listeners, reads
from vitrify.staging.outside.checkpoints import Running
from vitrify.staging.prelude import sequences
from vitrify.staging.python import (
    attributes,
    builtin_effects,
    classes,
    container_subclasses,
    contexts,
    functions,
    items,
    iterators,
    operators,
    packages,
)
from vitrify.staging.python.foreign_calls import (
    Args,
    Kwargs,
    call_library,
    call_on_host,
    call_pure,
    call_unknown,
)
from vitrify.staging.regions import branches
from vitrify.staging.regions.branches import per_option

_FILLERS: dict[type, tuple[str, Any]] = {
    **dict.fromkeys((list, deque), ("extend", sequences.list_extend)),
    **dict.fromkeys((dict, OrderedDict, defaultdict), ("update", sequences.dict_update)),
    set: ("update", sequences.set_update),
    Counter: ("update", sequences.counter_update),
}


@per_option
def call(function: Any, args: Args, kwargs: Kwargs) -> Any:
    kind = type(function)
    if kind is Rule:  # Staging has handed it to the prelude.
        return function.function(*args, **kwargs)
    if kind is types.MethodType:
        return call(function.__func__, (function.__self__, *args), kwargs)
    if kind is functools.partial:
        return call(function.func, _after_partial(function, args), function.keywords | kwargs)
    if isinstance(function, wrappers.CompiledFunction):
        return call(attributes.get_attribute(function, "__wrapped__"), args, kwargs)
    if is_opaque(function) and function.known_class is weakref.ref and not args:
        with contextlib.suppress(Unsupported):
            return admission.referent(function)
    if kinds.class_of(function) is np.vectorize and not is_opaque(function):
        with contextlib.suppress(Unsupported):
            return mapped_calls.call_vectorized(function, tuple(map(narrow, args)), kwargs)
        return call_unknown(function, args, kwargs)
    takes_generator = len(args) == 1 and not kwargs and type(args[0]) is iterators.Generator
    if takes_generator and (owner := attributes.owner_of_extend(function)) is not None:
        return _extend_opaque(owner, args[0])
    if is_opaque(function) and (rule := current().library.rule_for(function)):
        with contextlib.suppress(Unsupported):
            return rule(*args, **kwargs)
    if isinstance(function, wrappers.HostFunction | wrappers.Finished) or is_opaque(function):
        return call_unknown(function, args, kwargs)
    error_settings.refuse_noticing(function, args, kwargs)
    if kind is types.FunctionType and function in wrappers.INTRINSICS:
        return _call_foreign(function, args, kwargs)
    if function is sequences.same:
        return branches.for_each_combination(args, operators.same_item)
    if rule := current().library.rule_for(function):
        with contextlib.suppress(Unsupported):
            return rule(*map(narrow, args), **kwargs)
    if kind is types.FunctionType and (
        kinds.is_rewritable(function) or functions.is_ours(function)
    ):
        if packages.stays_python(function, args, kwargs):
            return call_unknown(function, args, kwargs)
        is_generated = kinds.is_generated(function)
        return (classes.call_generated if is_generated else functions.invoke)(
            function, args, kwargs
        )
    if kinds.is_instance(function):
        method = attributes.special_method(function, "__call__")
        if (running := state(Running).calls[-1]).callee is function:
            running.calls(method)
        return call(method, args, kwargs) if method else _not_callable(function)
    if isinstance(function, Staged) or not callable(function):
        return _not_callable(function)
    if typing.is_typeddict(function):
        return call(dict, args, kwargs)
    if isinstance(function, type) and classes.is_staged_class(function):
        return classes.construct(function, args, kwargs)
    return _call_foreign(function, tuple(map(narrow, args)), kwargs)


def _after_partial(function: functools.partial[Any], args: Args) -> Args:
    """From Python 3.14 on, the first arguments fill its placeholders."""
    if sum(held is kinds.PLACEHOLDER for held in function.args) > len(args):
        throw(TypeError("missing positional arguments in 'partial' call"))
    given = iter(args)
    filled = [next(given) if held is kinds.PLACEHOLDER else held for held in function.args]
    return (*filled, *given)


def _not_callable(thing: Any) -> Any:
    throw(TypeError(f"'{kinds.class_of(thing).__name__}' object is not callable"))


def _call_foreign(function: Any, args: Args, kwargs: Kwargs) -> Any:
    """Call code that is not rewritten."""
    if not kwargs and (filler := _filler_for(function, args)):
        return call(filler, args, kwargs)
    if rule := state(Seams).find_rule(function, args, kwargs):
        if choice := next((arg for arg in args[: rule.splits] if type(arg) is Choice), None):
            return branches.for_each_option(choice, lambda _: call(function, args, kwargs))
        try:
            result = rule.function(*args, **kwargs)
        except Unsupported:
            pass
        else:
            if isinstance(result, iterators.StagingIterator) and isinstance(function, type):
                result.real_class = function
                state(Running).makers[result] = function, args, kwargs
            return result
    with contextlib.suppress(Unsupported):
        return packages.progress_bar(function, args, kwargs)
    if (manager := contexts.staged_manager(function, args, kwargs)) is not None:
        return manager
    if type(function) is kinds.CACHE_WRAPPER:
        return functions.call_cached(function, args, kwargs)
    if type(function) is invocation.ByName and listeners.is_added_to_logger(function.unbound):
        return functions.call_added_to_logger(function, args, kwargs)
    if args and kinds.is_inherited_method(function, args[0]):
        return container_subclasses.call_inherited(function, args[0], args[1:], kwargs)
    if args and builtin_effects.is_container_method(function):
        if type(args[0]) is Choice:
            return branches.for_each_option(args[0], lambda _: call(function, args, kwargs))
        if kinds.is_container(args[0]):
            try:
                return items.call_method(args[0], function.__name__, args[1:], kwargs)
            except Unsupported:
                pass
    library = current().library
    if type(function) is types.FunctionType:
        if library.is_transparent(function):
            current().effects.are_warnings_silenced = True
            return call(reads.read(function, access.FIELD, "__wrapped__"), args, kwargs)
        if functions.is_single_dispatch(function) and args and kinds.class_of(args[0]):
            return call(
                reads.read(function, access.DISPATCH, kinds.class_of(args[0])), args, kwargs
            )
    if library.owns(function):
        return call_library(function, args, kwargs)
    if builtin_effects.is_pure(function):
        return call_pure(function, args, kwargs)
    return call_on_host(function, args, kwargs)


def _filler_for(function: Any, args: Args) -> Any:
    """A generator may read the container that it fills, or raise, so each item goes in at once."""
    if len(args) != 2 or type(args[1]) is not iterators.Generator:
        return None
    method = function.unbound if type(function) is invocation.ByName else function
    name, filler = _FILLERS.get(cls := kinds.class_of(args[0]), ("", None))
    return filler if filler and method is getattr(cls, name) else None


def _extend_opaque(owner: Staged, generator: iterators.Generator) -> None:
    """As in `groups[key].extend(...)`, where nothing says what class the object has."""
    check_or_refuse(
        host_calls.call(_is_list_or_deque, (owner,), {}, Forecast(BOOL), "extend"),
        "A generator made in compiled code cannot leave it, and this is not a list.",
        "Turn it into a list first.",
    )
    apply(sequences.list_extend, owner, generator)


def _is_list_or_deque(thing: Any) -> bool:
    return type(thing) in (list, deque)
