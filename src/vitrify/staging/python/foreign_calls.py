"""Calls of code that is not rewritten: the array library's, pure builtins, and host calls.

Each is worked out now if it can be, staged by the library if it has a rule, and else left to the
host with as much known about it as can be.
"""

from __future__ import annotations

import contextlib
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from vitrify.library_calls import ROWS, Does, find
from vitrify.signature import invocation, raising
from vitrify.signature.objects import is_tuple
from vitrify.staging import data
from vitrify.staging.containers import lists, plain
from vitrify.staging.containers.item_shapes import HasItemShape
from vitrify.staging.core import heap, kinds, limits
from vitrify.staging.core.demands import restart_knowing
from vitrify.staging.core.emission import check_or_refuse
from vitrify.staging.core.exceptions import Exceptions, eagerly
from vitrify.staging.core.library import Forecast, Unsupported
from vitrify.staging.core.protocols import StagedContainer, SymbolicIterator
from vitrify.staging.core.seams import apply
from vitrify.staging.core.trace import current, state
from vitrify.staging.core.values import Choice, Span, is_numeric, options_in
from vitrify.staging.data import f_strings
from vitrify.staging.outside import host_calls, reads, sightings
from vitrify.staging.outside.draining import taken_unseen
from vitrify.staging.prelude import builtin_loops, sequences
from vitrify.staging.python import builtin_effects, iterators
from vitrify.staging.regions import branches

Args = tuple[Any, ...]
Kwargs = dict[str, Any]

_SHOWING = (str, repr, ascii, format, str.format, operator.mod)


def _with_data(
    function: Any, args: Args, kwargs: Kwargs, action: Callable[[Args, Kwargs, list[Any]], Any]
) -> Any:
    """Act on the arguments as plain data, once for each thing that a `Choice` in them may be."""
    try:
        given = plain.data((args, kwargs))
    except Unsupported:
        return call_unknown(function, args, kwargs)
    leaves = list(kinds.leaves(given))
    choices = {leaf.tag.value: leaf for leaf in leaves if type(leaf) is Choice}
    if math.prod(len(options_in([each])) for each in choices.values()) > limits.COMBINATIONS:
        return call_unknown(function, args, kwargs)
    if choice := next(iter(choices.values()), None):
        with current().one_operation():
            return branches.for_each_option(
                choice, lambda _: _with_data(function, args, kwargs, action)
            )
    return action(given[0], given[1], leaves)


def call_pure(function: Any, args: Args, kwargs: Kwargs) -> Any:
    """Call a builtin that only computes: now if its arguments are known, else in the program."""

    method = getattr(function, "unbound", function)
    if any(method is each for each in _SHOWING) and kinds.shows_itself((args, kwargs)):
        is_one = function in (str, repr) and len(args) == 1 and not kwargs
        text = f_strings.own_text(args[0], f"__{function.__name__}__") if is_one else None
        return call_unknown(function, args, kwargs) if text is None else text

    def action(plain_args: Args, plain_kwargs: Kwargs, leaves: list[Any]) -> Any:
        is_array_code = any(map(current().library.is_constant, leaves[:1]))
        if is_array_code or not all(map(kinds.is_constant, leaves)):
            return _natively_or_on_host(function, args, kwargs, (plain_args, plain_kwargs), leaves)
        result = eagerly(function, *plain_args, **plain_kwargs)
        copies = set(map(id, plain.mutable_parts((plain_args, plain_kwargs))))
        holds_copy = not copies.isdisjoint(map(id, plain.mutable_parts(result)))
        if not holds_copy and all(map(plain.can_adopt, kinds.leaves(result))):
            return plain.adopt(result)
        return call_on_host(function, args, kwargs)

    return _with_data(function, args, kwargs, action)


def call_library(function: Any, args: Args, kwargs: Kwargs) -> Any:
    def action(plain_args: Args, plain_kwargs: Kwargs, leaves: list[Any]) -> Any:
        return _natively_or_on_host(function, args, kwargs, (plain_args, plain_kwargs), leaves)

    args = tuple(lists.without_gaps(plain.without_deque(arg)) for arg in args)
    args = _with_lists_for_iterators(function, args, kwargs)
    args = tuple(apply(builtin_loops.make_list, arg) if type(arg) is Span else arg for arg in args)
    return _with_data(function, args, kwargs, action)


def _with_lists_for_iterators(function: Any, args: Args, kwargs: Kwargs) -> Args:
    has_iterator = any(isinstance(arg, SymbolicIterator) for arg in args)
    if not (has_iterator and builtin_effects.does(function, Does.DRAIN)):
        return args
    count = args[2] if len(args) > 2 else kwargs.get("count")
    is_counted = find(function) is ROWS["numpy.fromiter"] and count is not None
    if is_counted and isinstance(args[0], iterators.StagingIterator):
        args = (apply(sequences.up_to, args[0], count), *args[1:])
    if (row := find(function)) and row.module == "heapq":
        reason = "With a count below 1, this leaves its iterator as it is."
        check_or_refuse(apply(operator.gt, args[0], 0), reason, "Give it a list.")

    def listed(iterator: Any) -> Any:
        make = functools.partial(apply, builtin_loops.make_list, iterator)
        is_lazy = builtin_effects.does(function, Does.INTERLEAVE)
        return taken_unseen(function, make) if is_lazy else make()

    return tuple(listed(arg) if isinstance(arg, SymbolicIterator) else arg for arg in args)


def _natively_or_on_host(
    function: Any, args: Args, kwargs: Kwargs, given: tuple[Args, Kwargs], leaves: list[Any]
) -> Any:
    if all(is_numeric(v) or lists.is_plain_data(v) or kinds.is_constant(v) for v in leaves):
        try:
            return stage_natively(function, *given)
        except Unsupported:
            pass
    if all(map(kinds.is_constant, leaves)) and not current().library.owns(function):
        return plain.adopt(eagerly(function, *given[0], **given[1]))
    return call_on_host(function, args, kwargs)


def stage_natively(function: Any, args: Args, kwargs: Kwargs) -> Any:
    """The library's own form of a call on plain data. If it has none, nothing is emitted."""
    trace = current()
    depth, nodes = len(trace.scopes), trace.scope.region.nodes
    emitted, outer = len(nodes), trace.origin
    trace.origin = outer or trace.new_origin(kinds.name_of(function))
    try:
        result = trace.library.call(function, args, kwargs)
    except Unsupported:
        del trace.scopes[depth:], nodes[emitted:]
        raise
    finally:
        trace.origin = outer
    reads.hold_arrays((args, kwargs))
    return plain.adopt(result)


def call_on_host(function: Any, args: Args, kwargs: Kwargs) -> Any:
    """A host call, with as much known about its effects and result as can be."""
    args = _with_lists_for_iterators(function, args, kwargs)
    real = function.unbound if isinstance(function, invocation.ByName) else function
    with contextlib.suppress(Unsupported):
        return data.call(real, args, kwargs)
    calls, result = current().effects.calls, _as_forecast(function, real, args, kwargs)
    if current().effects.calls > calls:
        host_calls.disturb_if_foreign(real, args, kwargs)
    return sightings.typed_as_seen(result, kinds.name_of(real))


def _as_forecast(function: Any, real: Any, args: Args, kwargs: Kwargs) -> Any:
    if builtin_effects.does(real, Does.REORDER):
        for changed in (arg for arg in args if type(arg) is list and kinds.is_outside(arg)):
            heap.keep_at_run_time(changed)
    forecast, use = builtin_effects.describe(real, args, kwargs)
    if state(Exceptions).handling and builtin_effects.may_see_exception(real, kwargs):
        handled = (state(Exceptions).handling[-1], function, *args)
        known = builtin_effects.as_opaque(forecast) if forecast and forecast.result else forecast
        return host_calls.call(
            raising.while_handling, handled, kwargs, known, kinds.name_of(real), use
        )
    if forecast is not None and forecast.result is not builtin_effects.UNKNOWN:
        return host_calls.call(function, args, kwargs, forecast, use=use)

    def action(plain_args: Args, plain_kwargs: Kwargs, leaves: list[Any]) -> Any:
        typed = current().library.forecast(real, plain_args, plain_kwargs)
        if any(isinstance(leaf, HasItemShape) and leaf.shape.is_mixed for leaf in leaves):
            typed = typed and Forecast(pure=typed.pure)  # The items decide its type.
        elif typed is None or builtin_effects.is_vague(typed):
            restart_knowing(
                [leaf.storage[0] for leaf in leaves if isinstance(leaf, StagedContainer)]
            )
        if typed is None:
            return host_calls.call(
                function, args, kwargs, builtin_effects.as_opaque(forecast), use=use
            )
        changes_lists = not typed.pure and any(map(_is_mutable, (*args, *kwargs.values())))
        if changes_lists and builtin_effects.does(real, Does.REORDER):
            return call_unknown(function, args, kwargs)
        return host_calls.call(function, args, kwargs, typed, use=use)

    if current().library.owns(real) or (forecast and all(map(_is_cheap_data, args))):
        return _with_data(function, args, kwargs, action)
    return host_calls.call(function, args, kwargs, builtin_effects.as_opaque(forecast), use=use)


def _is_mutable(value: Any) -> bool:
    return kinds.is_container(value) and not is_tuple(value)


def _is_cheap_data(value: Any) -> bool:
    """Whether looking into this adds no guards."""
    return not any(map(kinds.is_outside, kinds.leaves(value)))


def _with_items_taken(arg: Any) -> Any:
    """The array library's own functions read a generator at once, as in `clip(parameters())`."""
    if not isinstance(arg, iterators.Pull):
        return arg
    return call_on_host(iter, (apply(tuple, arg),), {})


def call_unknown(function: Any, args: Args, kwargs: Kwargs) -> Any:
    """A host call that may do anything."""
    if current().library.hides(getattr(function, "__module__", None) or ""):
        args = tuple(_with_items_taken(arg) for arg in args)
    result = host_calls.call(function, args, kwargs, None)
    return sightings.typed_as_seen(result, kinds.name_of(function))
