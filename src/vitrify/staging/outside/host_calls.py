"""Host calls: ops that call real Python on every run, and check the type of what it returns."""

from __future__ import annotations

import dataclasses
import functools
import types
import warnings
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NoReturn

from vitrify import ops
from vitrify.analysis.aliasing import viewed_array
from vitrify.analysis.kinds import is_array
from vitrify.errors import StagingError
from vitrify.ir import Type, Value
from vitrify.location import Location
from vitrify.signature import templates
from vitrify.signature.host_kinds import Kind, Library, Message, Opaque, Read, Write, kind_of_call
from vitrify.signature.invocation import RESULT_TYPES, ByName, Invocation
from vitrify.signature.objects import make_tuple
from vitrify.signature.raising import as_raised, raised_anew
from vitrify.staging.core.demands import Provenance
from vitrify.staging.core.emission import check_or_refuse, emit_all
from vitrify.staging.core.exceptions import Exceptions, would_leave_generator
from vitrify.staging.core.kinds import class_of, name_of
from vitrify.staging.core.library import Forecast
from vitrify.staging.core.protocols import Use
from vitrify.staging.core.recovery import OverBudget, Recovery
from vitrify.staging.core.seams import apply
from vitrify.staging.core.signals import Diverged
from vitrify.staging.core.trace import current, state
from vitrify.staging.core.values import Encoded, Staged, now
from vitrify.staging.outside import escapes, foreign_code, listeners
from vitrify.staging.outside.checkpoints import Running, checkpoint_in_call, note_within
from vitrify.staging.outside.overlay import Overlay
from vitrify.staging.prelude import builtin_loops
from vitrify.syntax.rewrite import is_rewritten
from vitrify.syntax.variable_flow import names_in_text


class GivenAway(set[Value]):
    """Arrays that unknown code has got. It may have kept an address or a weak reference."""


def _types_in(result: Any) -> Iterator[Type]:
    if isinstance(result, RESULT_TYPES):
        yield result
    else:
        for part in result or ():
            yield from _types_in(part)


def _lift(result: Any, values: Iterator[Staged]) -> Any:
    if result is None or isinstance(result, RESULT_TYPES):
        return result and next(values)
    parts = [_lift(part, values) for part in result]
    return apply(list, tuple(parts)) if type(result) is list else make_tuple(type(result), *parts)


def call(
    function: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    forecast: Forecast | None,
    name: str | None = None,
    use: Use | None = None,
    kind: Kind | None = None,
) -> Any:
    """Stage a host call. With no forecast it may do anything, and its result is opaque."""
    trace, name = current(), name or name_of(function)
    if forecast is None and not trace.place.is_in_library:
        _stay_python_if_frame_is_read((*args, *kwargs.values()))
    where = trace.place.location
    if forecast and forecast.is_message:
        where, args, kwargs = _place_of_message(function, args, kwargs)
    builder = escapes.TemplateBuilder(use or (Use.LOOKED_AT if forecast else Use.CHANGED))
    keywords = tuple(zip(kwargs, builder.each(kwargs.values()), strict=True))
    callee, arguments = builder.build(function), builder.each(args)
    known = forecast or Forecast(pure=False)
    if known.is_message:
        kind = Message(is_advice=trace.place.is_in_library)
    elif kind is None:
        real = function.unbound if type(function) is ByName else function
        kind = kind_of_call(real, templates.Make(callee, arguments, keywords))
    checkpoint = None
    if isinstance(kind, Library) and not known.is_certain:
        kind = dataclasses.replace(kind, is_certain=False)
    elif kind == Opaque() and (not known.is_certain or not forecast):
        is_apart = function is state(Recovery).run_apart  # perhaps for resizing an array
        near = [*builder.holes, *(trace.scopes[0].region.parameters if is_apart else ())]
        is_unlikely = known.is_certain and not any(map(is_array, near))
        kind = Opaque(may_surprise=True, is_unlikely_to=is_unlikely)
        checkpoint = checkpoint_in_call(args[0] if is_apart else function)
    if isinstance(kind, Opaque | Library):
        foreign_code.note_given((args, kwargs))
    if type(function) is ByName:  # Called directly, the method sees the user's line as its caller.
        lookup = (arguments[0], templates.Fixed(function.__name__))
        callee, arguments = templates.Make(templates.Fixed(getattr), lookup), arguments[1:]
    template = templates.Make(callee, arguments, keywords)
    is_quiet = known.result is not None and trace.effects.are_warnings_silenced
    invocation = Invocation(name, template, len(builder.holes), known.result, where, is_quiet, kind)
    invocation.module = _globals_at(where)
    if forecast is None:
        cls = function if type(function) is type else class_of(function)
        invocation.callee_module = str(getattr(cls, "__module__", ""))
        invocation.instead_of_stop, state(Exceptions).may_stop = _instead_of_stop(function), True
    outer, trace.origin = trace.origin, trace.new_origin(name)
    result_types = tuple(_types_in(known.result))
    results = emit_all(
        ops.HOST, *builder.holes, function=invocation, types=result_types, pure=known.pure
    )
    trace.origin = outer
    if checkpoint:
        note_within(trace.scope.region.nodes[-1], checkpoint)
    trace.effects.calls += 1
    trace.effects.impure_calls += not known.pure
    if forecast is None:
        disturb()
    if known.always_raises:
        refuse_at_run_time(f"{name} was expected to raise.", "Call it in a not_to_static function.")
    if known.result_class is not None:
        results[0].known_class = known.result_class
    if known.result_class is str and known.pure:
        state(Provenance).texts.add(results[0].value)
    return _lift(known.result, iter(results))


def _place_of_message(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Location | None, tuple[Any, ...], dict[str, Any]]:
    """Inlined callers have no frames, so `stacklevel` is counted off here."""
    if function is warnings.warn and len(args) == 3 and "stacklevel" not in kwargs:
        args, kwargs = args[:-1], {"stacklevel": args[-1], **kwargs}
    where, level = current().place.location, kwargs.get("stacklevel")
    if type(level) is not int or current().place.is_in_library:
        return where, args, kwargs
    while where and where.caller and level > 1:
        where, level = where.caller, level - 1
    return where, args, kwargs | {"stacklevel": level}


def _globals_at(where: Location | None) -> dict[str, Any] | None:
    functions = (call.function for call in reversed(state(Running).calls[1:]))
    found = (x.__globals__ for x in functions if where and x.__code__.co_filename == where.file)
    return next(found, None)


def _instead_of_stop(function: Any) -> Callable[[], Exception] | None:
    """Makes the error for a `StopIteration` from this call, if that would leave a generator."""
    if (generator := would_leave_generator()) is None:
        return None
    if generator.co_filename != builtin_loops.__file__:
        return functools.partial(RuntimeError, "generator raised StopIteration")
    reason = "A StopIteration from this call would end the `map` or `filter` around it."
    refusal = functools.partial(StagingError, reason, "Catch it.", current().place.location)
    is_builtin = isinstance(function, type | types.BuiltinFunctionType | ByName)
    if state(Recovery).run_apart and not is_builtin and generator.co_name in builtin_loops.APPLYING:
        raise OverBudget(refusal())  # Taking over at run time would repeat the call.
    return refusal


def _stay_python_if_frame_is_read(args: tuple[Any, ...]) -> None:
    """A host call has no caller with the user's variables, which a text given to it may name."""
    named = {name for arg in args for text in _texts_in(arg) for name in names_in_text(text)}
    if not (named and state(Recovery).run_apart):
        return
    functions = (call.function for call in reversed(state(Running).calls[1:]))
    caller = next((each for each in functions if not is_rewritten(each.__code__)), None)
    if caller is None:
        return
    code = caller.__code__
    if found := named & {
        *code.co_varnames,
        *code.co_cellvars,
        *code.co_freevars,
        *caller.__globals__,
    }:
        state(Recovery).frames_read.add(code)
        reason = f"This call may look for `{min(found)}` in the frame of its caller."
        raise OverBudget(StagingError(reason, "Pass the value itself.", current().place.location))


def _texts_in(arg: Any) -> list[Any]:
    """For a text that the program puts together, its fixed pieces."""
    maker = arg.value.producer if isinstance(arg, Staged) and arg.known_class is str else None
    if maker is None or maker.op is not ops.HOST:
        return [arg]
    return [getattr(each, "value", None) for each in maker.attributes["function"].template.args]


def _itself(thing: Any) -> Any:
    return thing


def real(thing: Encoded) -> Staged:
    made: Staged = call(_itself, (thing,), {}, Forecast(result_class=thing.python_class), "boxing")
    return made


def store(function: Any, args: tuple[Any, ...], name: str, kind: Kind | None = None) -> None:
    """A host call that only keeps its arguments somewhere."""
    call(function, args, {}, Forecast(None, pure=False), name, Use.STORED, kind)


def write(function: Any, args: tuple[Any, ...], label: str, overwrites: Hashable = None) -> None:
    store(function, args, f"writing {label}", Write(label, overwrites))


def read(function: Any, args: tuple[Any, ...], label: str, forecast: Forecast) -> Any:
    return call(function, args, {}, forecast, f"reading {label}", kind=Read())


def disturb() -> None:
    """The node just added may have changed any outside object."""
    trace = current()
    node = trace.scope.region.nodes[-1]
    if isinstance(invocation := node.attributes.get("function"), Invocation):
        invocation.may_do_anything = True
        state(GivenAway).update(map(viewed_array, filter(is_array, node.operands)))
    trace.scope.disturbed_after, trace.scope.live_reads = node, {}
    trace.effects.has_disturbed, trace.effects.disturbed_at = True, now()
    state(Overlay).forget()


def disturb_if_foreign(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """After a host call that is harmless in itself, but uses its operands' own code."""
    if foreign_code.may_run(function, args, kwargs) or listeners.may_hear(function, args):
        disturb()


def refuse_at_run_time(reason: str, way_out: str) -> NoReturn:
    check_or_refuse(False, reason, way_out)
    stage_raise(RuntimeError(reason))  # No run gets here, but only a `raise` ends a region.
    raise Diverged


def raise_object(error: Staged) -> NoReturn:
    emit_all(ops.RAISE, error)
    raise Diverged


def raise_staged(error: Any, *cause: Any) -> NoReturn:
    """`raise error [from cause]`, where either is known only at run time."""
    where = current().place.location
    handled = next(reversed(state(Exceptions).handling), None)
    raise_object(call(as_raised, (where, handled, error, *cause), {}, Forecast(), "exception"))


def stage_raise(error: BaseException) -> None:
    """End the current region by raising, on each run, an exception that staging met."""
    trace = current()
    where = state(Exceptions).raised_at.setdefault(error, trace.place.location)
    detached = raised_anew(error, None)  # It must not keep staging's frames alive.
    emit_all(ops.RAISE, call(raised_anew, (detached, where), {}, Forecast(), type(error).__name__))
