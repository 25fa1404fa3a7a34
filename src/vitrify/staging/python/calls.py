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
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from typing import Any

from vitrify import wrappers
from vitrify.ir import BOOL
from vitrify.staging.containers import lists
from vitrify.staging.containers import plain as containers
from vitrify.staging.core import heap, kinds
from vitrify.staging.core.choices import narrow
from vitrify.staging.core.demands import restart_knowing
from vitrify.staging.core.library import Forecast, Unsupported
from vitrify.staging.core.trace import check_or_refuse, current, eagerly, throw
from vitrify.staging.core.values import Choice, Span, Staged, StagedList, is_numeric, is_opaque
from vitrify.staging.outside import admission, host_calls, reads
from vitrify.staging.prelude import builtin_loops, sequences
from vitrify.staging.python import (
    attributes,
    classes,
    contexts,
    dict_subclasses,
    effects,
    functions,
    items,
    iteration,
)
from vitrify.staging.regions import branches
from vitrify.staging.stdlib import rules

Args = tuple[Any, ...]
Kwargs = dict[str, Any]

_FILLERS: dict[type, tuple[str, Any]] = {
    **dict.fromkeys((list, deque), ("extend", sequences.list_extend)),
    **dict.fromkeys((dict, OrderedDict, defaultdict), ("update", sequences.dict_update)),
    set: ("update", sequences.set_update),
}


def apply(function: Any, /, *args: Any) -> Any:
    return call(function, args, {})


def call(function: Any, args: Args, kwargs: Kwargs) -> Any:
    function = narrow(function)
    kind = type(function)
    if kind is Choice:
        return branches.for_each_option(function, lambda option: call(option, args, kwargs))
    if kind is types.MethodType:
        return call(function.__func__, (function.__self__, *args), kwargs)
    if kind is functools.partial:
        return call(function.func, (*function.args, *args), function.keywords | kwargs)
    if isinstance(function, wrappers.CompiledFunction):
        return call(attributes.get_attribute(function, "__wrapped__"), args, kwargs)
    if is_opaque(function) and function.known_class is weakref.ref and not args:
        with contextlib.suppress(Unsupported):
            return admission.referent(function)
    is_generated = len(args) == 1 and not kwargs and type(args[0]) is iteration.Generator
    if is_generated and (owner := attributes.owner_of_extend(function)) is not None:
        return _extend_opaque(owner, args[0])
    if isinstance(function, wrappers.HostFunction) or is_opaque(function):
        return call_unknown(function, args, kwargs)
    if rule := current().library.rule_for(function):
        with contextlib.suppress(Unsupported):
            return rule(*map(narrow, args), **kwargs)
    if kind is types.FunctionType and (
        kinds.is_rewritable(function) or functions.is_ours(function)
    ):
        return functions.invoke(function, args, kwargs)
    if kinds.is_instance(function):
        method = attributes.special_method(function, "__call__")
        return call(method, args, kwargs) if method else _not_callable(function)
    if isinstance(function, Staged) or not callable(function):
        return _not_callable(function)
    if typing.is_typeddict(function):
        return call(dict, args, kwargs)
    if isinstance(function, type) and classes.is_staged_class(function):
        return classes.construct(function, args, kwargs)
    return _call_foreign(function, tuple(map(narrow, args)), kwargs)


def _not_callable(thing: Any) -> Any:
    throw(TypeError(f"'{kinds.class_of(thing).__name__}' object is not callable"))


def _call_foreign(function: Any, args: Args, kwargs: Kwargs) -> Any:
    """Call code that is not rewritten."""
    if not kwargs and (filler := _filler_for(function, args)):
        return call(filler, args, kwargs)
    if rule := rules.find(function, args, kwargs):
        if choice := next((arg for arg in args[: rule.splits] if type(arg) is Choice), None):
            return branches.for_each_option(choice, lambda _: call(function, args, kwargs))
        try:
            result = rule.function(*args, **kwargs)
        except Unsupported:
            pass
        else:
            if isinstance(result, iteration.StagingIterator) and isinstance(function, type):
                result.python_class = function
            return result
    if (manager := contexts.staged_manager(function, args, kwargs)) is not None:
        return manager
    if type(function) is kinds.CACHE_WRAPPER:
        return functions.call_cached(function, args, kwargs)
    if args and dict_subclasses.is_inherited(function, args[0]):
        return dict_subclasses.call_inherited(function, args[0], args[1:], kwargs)
    if args and effects.is_container_method(function):
        if type(args[0]) is Choice:
            return branches.for_each_option(args[0], lambda _: call(function, args, kwargs))
        if containers.is_container(args[0]):
            try:
                return items.call_method(args[0], function.__name__, args[1:], kwargs)
            except Unsupported:
                pass
    library = current().library
    if type(function) is types.FunctionType:
        if library.is_transparent(function):
            current().silences_warnings = True
            return call(reads.read(function, reads.FIELD, "__wrapped__"), args, kwargs)
        if functions.is_single_dispatch(function) and args and kinds.class_of(args[0]):
            return call(reads.read(function, reads.DISPATCH, kinds.class_of(args[0])), args, kwargs)
    if library.owns(function):
        return call_library(function, args, kwargs)
    if effects.is_pure(function):
        return call_pure(function, args, kwargs)
    return call_on_host(function, args, kwargs)


def _filler_for(function: Any, args: Args) -> Any:
    """A generator may read the container that it fills, or raise, so each item goes in at once."""
    if len(args) != 2 or type(args[1]) is not iteration.Generator:
        return None
    method = function.unbound if type(function) is host_calls.ByName else function
    name, filler = _FILLERS.get(cls := kinds.class_of(args[0]), ("", None))
    return filler if filler and method is getattr(cls, name) else None


def _extend_opaque(owner: Staged, generator: iteration.Generator) -> None:
    """As in `groups[key].extend(...)`, where nothing says what class the object has."""
    check_or_refuse(
        host_calls.call(_is_list_or_deque, (owner,), {}, Forecast(BOOL), "extend"),
        "A generator made in compiled code cannot leave it, and this is not a list.",
        "Turn it into a list first.",
    )
    apply(sequences.list_extend, owner, generator)


def _is_list_or_deque(thing: Any) -> bool:
    return type(thing) in (list, deque)


def _with_data(
    function: Any, args: Args, kwargs: Kwargs, action: Callable[[Args, Kwargs, list[Any]], Any]
) -> Any:
    """Act on the arguments as plain data, once for each thing that a `Choice` in them may be."""
    try:
        plain = containers.data((args, kwargs))
    except Unsupported:
        return call_unknown(function, args, kwargs)
    leaves = list(containers.leaves(plain))
    if choice := next((leaf for leaf in leaves if type(leaf) is Choice), None):
        return branches.for_each_option(
            choice, lambda _: _with_data(function, args, kwargs, action)
        )
    return action(plain[0], plain[1], leaves)


def call_pure(function: Any, args: Args, kwargs: Kwargs) -> Any:
    """Call a builtin that only computes: now if its arguments are known, else in the program."""

    def action(plain_args: Args, plain_kwargs: Kwargs, leaves: list[Any]) -> Any:
        is_array_code = any(map(current().library.is_constant, leaves[:1]))
        if is_array_code or not all(map(kinds.is_constant, leaves)):
            return _natively_or_on_host(function, args, kwargs, (plain_args, plain_kwargs), leaves)
        result = eagerly(function, *plain_args, **plain_kwargs)
        copies = set(map(id, containers.mutable_parts((plain_args, plain_kwargs))))
        holds_copy = not copies.isdisjoint(map(id, containers.mutable_parts(result)))
        if not holds_copy and all(map(containers.can_adopt, containers.leaves(result))):
            return containers.adopt(result)
        return call_on_host(function, args, kwargs)

    return _with_data(function, args, kwargs, action)


def call_library(function: Any, args: Args, kwargs: Kwargs) -> Any:
    def action(plain_args: Args, plain_kwargs: Kwargs, leaves: list[Any]) -> Any:
        return _natively_or_on_host(function, args, kwargs, (plain_args, plain_kwargs), leaves)

    args = tuple(lists.without_gaps(containers.without_deque(arg)) for arg in args)
    args = _with_lists_for_iterators(function, args, kwargs)
    args = tuple(apply(builtin_loops.make_list, arg) if type(arg) is Span else arg for arg in args)
    return _with_data(function, args, kwargs, action)


def _with_lists_for_iterators(function: Any, args: Args, kwargs: Kwargs) -> Args:
    if not effects.reads_iterables(function):
        return args
    count = args[2] if len(args) > 2 else kwargs.get("count")
    is_counted = function.__name__ == "fromiter" and count is not None
    if is_counted and args and isinstance(args[0], iteration.StagingIterator):
        args = (apply(sequences.up_to, args[0], count), *args[1:])
    is_iterator = (hasattr(type(arg), "is_staging_iterator") for arg in args)
    return tuple(
        apply(builtin_loops.make_list, a) if listed else a
        for a, listed in zip(args, is_iterator, strict=True)
    )


def _natively_or_on_host(
    function: Any, args: Args, kwargs: Kwargs, plain: tuple[Args, Kwargs], leaves: list[Any]
) -> Any:
    if all(is_numeric(v) or lists.is_plain_data(v) or kinds.is_constant(v) for v in leaves):
        try:
            return stage_natively(function, *plain)
        except Unsupported:
            pass
    if all(map(kinds.is_constant, leaves)) and not current().library.owns(function):
        return containers.adopt(eagerly(function, *plain[0], **plain[1]))
    return call_on_host(function, args, kwargs)


def stage_natively(function: Any, args: Args, kwargs: Kwargs) -> Any:
    """The library's own form of a call on plain data. If it has none, nothing is emitted."""
    trace = current()
    depth, nodes = len(trace.scopes), trace.scope.region.nodes
    emitted, outer = len(nodes), trace.origin
    trace.origin = outer or trace.new_origin(host_calls.name_of(function))
    try:
        result = trace.library.call(function, args, kwargs)
    except Unsupported:
        del trace.scopes[depth:], nodes[emitted:]
        raise
    finally:
        trace.origin = outer
    return containers.adopt(result)


def call_on_host(function: Any, args: Args, kwargs: Kwargs) -> Any:
    """A host call, with as much known about its effects and result as can be."""
    args = _with_lists_for_iterators(function, args, kwargs)
    real = function.unbound if isinstance(function, host_calls.ByName) else function
    if effects.may_change_arguments(real):
        for changed in (arg for arg in args if type(arg) is list and kinds.is_outside(arg)):
            containers.keep_at_run_time(changed)
    forecast, use = effects.describe(real, args, kwargs)
    if current().handling and effects.may_see_exception(real, kwargs):
        handled = (current().handling[-1], function, *args)
        known = effects.as_opaque(forecast) if forecast and forecast.result else forecast
        return host_calls.call(
            host_calls.while_handling, handled, kwargs, known, host_calls.name_of(real), use
        )
    if forecast is not None and forecast.result is not effects.UNKNOWN:
        return host_calls.call(function, args, kwargs, forecast, use=use)

    def action(plain_args: Args, plain_kwargs: Kwargs, leaves: list[Any]) -> Any:
        typed = current().library.forecast(real, plain_args, plain_kwargs)
        if typed is None or effects.is_vague(typed):
            restart_knowing([leaf.columns[0].value for leaf in leaves if type(leaf) is StagedList])
        if typed is None:
            return host_calls.call(function, args, kwargs, effects.as_opaque(forecast), use=use)
        changes_lists = not typed.pure and any(map(_is_mutable, (*args, *kwargs.values())))
        if changes_lists and effects.may_change_arguments(real):
            return call_unknown(function, args, kwargs)
        return host_calls.call(function, args, kwargs, typed, use=use)

    if current().library.owns(real) or (forecast and all(map(_is_cheap_data, args))):
        return _with_data(function, args, kwargs, action)
    return host_calls.call(function, args, kwargs, effects.as_opaque(forecast), use=use)


def _is_mutable(value: Any) -> bool:
    return containers.is_container(value) and not heap.is_tuple(value)


def _is_cheap_data(value: Any) -> bool:
    """Whether looking into this adds no guards."""
    return not any(map(kinds.is_outside, containers.leaves(value)))


def _with_items_taken(arg: Any) -> Any:
    """The array library's own functions read a generator at once, as in `clip(parameters())`."""
    if not isinstance(arg, iteration.Pull):
        return arg
    return call_on_host(iter, (apply(tuple, arg),), {})


def call_unknown(function: Any, args: Args, kwargs: Kwargs) -> Any:
    """A host call that may do anything."""
    if current().library.hides(getattr(function, "__module__", None) or ""):
        args = tuple(_with_items_taken(arg) for arg in args)
    return host_calls.call(function, args, kwargs, None)
