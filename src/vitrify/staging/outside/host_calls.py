"""Host calls: ops that call real Python on every run, and check the type of what it returns."""

from __future__ import annotations

import copy
import dis
import functools
import types
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from vitrify import ir, ops
from vitrify.aliases import recommended_name
from vitrify.errors import StagingError
from vitrify.ir import INT, OBJECT, Type
from vitrify.location import Location, add_user_frames
from vitrify.signature import templates
from vitrify.signature.guards import Namespace
from vitrify.staging.containers import plain
from vitrify.staging.core import heap
from vitrify.staging.core.library import Forecast
from vitrify.staging.core.trace import Diverged, current, emit_all
from vitrify.staging.core.values import Staged
from vitrify.staging.outside import reads

_IR_TYPES = (ir.ScalarType, ir.ArrayType, ir.TensorType, ir.ObjectType)


@dataclass(frozen=True)
class ByName:
    """A method of an opaque object, looked up at run time in case the object overrides it."""

    unbound: Any
    __name__: str

    def __call__(self, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(owner, self.__name__)(*args, **kwargs)


class MethodCall(NamedTuple):
    """What a call is, if the operand at `receiver` has not overridden the method."""

    method: Any
    receiver: int
    arguments: tuple[templates.Template, ...]


class Invocation:
    """The Python side of one host op."""

    def __init__(
        self,
        name: str,
        template: templates.Make,
        arity: int,
        result: Any,
        where: Location | None,
        is_quiet: bool,
    ) -> None:
        self.name, self.template, self.arity = name, template, arity
        self.result, self.where = result, where
        self.is_quiet = is_quiet
        self.is_advice = False  # a package's own warning or log line, which exports leave out
        self.overwrites: Hashable = None  # what a later call like this one replaces without a trace
        self.method_call: MethodCall | None = None

    @property
    def plain_callee(self) -> Any:
        """The function, if it is fixed and gets just the operands, in order. Otherwise None."""
        call = self.template
        holes = [item.index if isinstance(item, templates.Hole) else None for item in call.args]
        is_plain = holes == list(range(self.arity)) and not call.kwargs
        is_fixed = isinstance(call.function, templates.Fixed)
        return getattr(call.function, "value", None) if is_plain and is_fixed else None

    @functools.cached_property
    def function(self) -> Callable[..., Any]:
        """The call, compiled as if it stood on the user's line, which logging and warnings show."""
        namespace = Namespace()
        holes = ", ".join(f"h{index}" for index in range(self.arity))
        exec(
            f"def call({holes}): {'; '.join(templates.render(self.template, namespace))}", namespace
        )
        function: types.FunctionType = namespace["call"]
        if where := self.where:
            function.__code__ = function.__code__.replace(
                co_filename=where.file,
                co_firstlineno=where.line,
                co_linetable=_lines_only(function),
            ).replace(co_name=f"<{self.name} in {where.function}>")
        return function

    @functools.cached_property
    def public_name(self) -> str:
        """For messages. It searches a library's modules, so staging never asks for it."""
        callee = getattr(self.template.function, "value", None)
        is_library = str(getattr(callee, "__module__", "")).startswith(("numpy", "scipy"))
        return (is_library and recommended_name(callee)) or self.name

    def __call__(self, *operands: Any) -> tuple[Any, ...]:
        try:
            if self.is_quiet:
                with np.errstate(all="ignore"):
                    outcome = self.function(*operands)
            else:
                outcome = self.function(*operands)
        except BaseException as error:
            # The back end adds the user's frames; ours and the stand-in's would repeat them.
            without_first_frame(without_first_frame(error))
            raise
        return self.results_of(outcome)

    @property
    def is_direct(self) -> bool:
        """Whether calling `function` is enough, if what it gives has the op's one type, if any."""
        return not self.is_quiet and (self.result is None or isinstance(self.result, _IR_TYPES))

    def results_of(self, outcome: Any) -> tuple[Any, ...]:
        if self.result is None:
            return ()
        if self.result is OBJECT:
            return (outcome,)
        return tuple(self._checked(self.result, outcome))

    def _checked(self, expected: Any, value: Any) -> Iterator[Any]:
        if isinstance(expected, _IR_TYPES) and expected.accepts(value):
            yield value
        elif type(value) is type(expected) and (value is None or len(value) == len(expected)):
            for pair in zip(expected or (), value or (), strict=True):
                yield from self._checked(*pair)
        elif expected == INT and type(value) is int:
            raise OverflowError(ops.elementwise.INT_OVERFLOW)
        else:
            found = ir.type_of(value)
            raise StagingError(
                f"{self.public_name} gave {type(value).__name__ if found == OBJECT else found} "
                f"where the program was compiled for {expected}.",
                "Do this in a function marked with @vitrify.not_to_static.",
                self.where,
            )

    def __str__(self) -> str:
        return self.name


def without_first_frame(error: BaseException) -> BaseException:
    return error.with_traceback(error.__traceback__ and error.__traceback__.tb_next)


def _lines_only(function: types.FunctionType) -> bytes:
    """A position table that puts each instruction on the first line, with no columns to draw."""
    no_columns = bytes([0x80 | 13 << 3, 0])  # CPython's Objects/locations.md: code 13, delta 0
    return no_columns * (len(function.__code__.co_code) // 2)


def name_of(function: Any) -> str:
    if isinstance(function, Staged):
        return "call"
    return getattr(function, "__name__", None) or type(function).__name__


def _types_in(result: Any) -> Iterator[Type]:
    if isinstance(result, _IR_TYPES):
        yield result
    else:
        for part in result or ():
            yield from _types_in(part)


def _lift(result: Any, values: Iterator[Staged]) -> Any:
    if result is None or isinstance(result, _IR_TYPES):
        return result and next(values)
    parts = [_lift(part, values) for part in result]
    return plain.adopt(parts) if type(result) is list else heap.make_tuple(type(result), *parts)


def call(
    function: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    forecast: Forecast | None,
    name: str | None = None,
    use: templates.Use | None = None,
) -> Any:
    """Stage a host call. With no forecast it may do anything, and its result is opaque."""
    trace, name = current(), name or name_of(function)
    builder = templates.TemplateBuilder(
        use or (templates.Use.LOOKED_AT if forecast else templates.Use.CHANGED)
    )
    keywords = tuple(zip(kwargs, builder.each(kwargs.values()), strict=True))
    callee, arguments = builder.build(function), builder.each(args)
    method_call = None
    if arguments and isinstance(arguments[0], templates.Hole):
        method = function.unbound if type(function) is ByName else function
        method_call = MethodCall(method, arguments[0].index, arguments[1:])
    if type(function) is ByName:  # Called directly, the method sees the user's line as its caller.
        lookup = (arguments[0], templates.Fixed(function.__name__))
        callee, arguments = templates.Make(templates.Fixed(getattr), lookup), arguments[1:]
    template = templates.Make(callee, arguments, keywords)
    known = forecast or Forecast(pure=False)
    is_quiet, where = known.result is not None and trace.silences_warnings, trace.place.location
    invocation = Invocation(name, template, len(builder.holes), known.result, where, is_quiet)
    invocation.method_call = method_call
    invocation.is_advice = known.is_message and trace.place.is_in_library
    outer, trace.origin = trace.origin, trace.new_origin(name)
    result_types = tuple(_types_in(known.result))
    results = emit_all(
        ops.HOST, *builder.holes, function=invocation, types=result_types, pure=known.pure
    )
    trace.origin = outer
    trace.host_call_count += 1
    trace.effect_count += not known.pure
    if forecast is None:
        disturb()
    if known.always_raises:
        refuse_at_run_time(f"{name} was expected to raise.", "Call it in a not_to_static function.")
    if known.result_class is not None:
        results[0].known_class = known.result_class
    if known.result_class is str and known.pure:
        trace.texts.add(results[0].value)
    return _lift(known.result, iter(results))


def store(function: Any, args: tuple[Any, ...], name: str, overwrites: Hashable = None) -> None:
    """A host call that only keeps its arguments somewhere."""
    call(function, args, {}, Forecast(None, pure=False), name, templates.Use.STORED)
    current().scope.region.nodes[-1].attributes["function"].overwrites = overwrites


def disturb() -> None:
    """The node just added may have changed any outside object."""
    trace = current()
    trace.scope.disturbed_after, trace.scope.live_reads = trace.scope.region.nodes[-1], {}
    trace.ever_disturbed = True
    reads.forget_writes()


def run_time_refusal(reason: str, way_out: str) -> Callable[[], StagingError]:
    return functools.partial(StagingError, reason, way_out, current().place.location)


def refuse_at_run_time(reason: str, way_out: str) -> NoReturn:
    raise_object(call(run_time_refusal(reason, way_out), (), {}, Forecast(), "refusal", None))


def raise_object(error: Staged) -> NoReturn:
    emit_all(ops.RAISE, error)
    raise Diverged


def _prepared(where: Location | None, handled: Any, error: Any, *cause: Any) -> BaseException:
    """The exception as a `raise` on that line leaves it."""
    try:
        if cause:
            raise error from cause[0]
        raise error
    except BaseException as raised:
        without_first_frame(raised)
        if handled is not None and handled is not raised:
            raised.__context__ = handled
        return add_user_frames(raised, where)


def _anew(error: BaseException, where: Location | None) -> BaseException:
    fresh = copy.copy(error)
    fresh.__cause__, fresh.__suppress_context__ = error.__cause__, error.__suppress_context__
    fresh.__context__ = error.__context__ and _anew(error.__context__, None)
    return add_user_frames(fresh, where)


def while_handling(error: BaseException, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Make a call as if from the `except` block for this error."""
    traceback = error.__traceback__
    try:
        raise error
    except BaseException:
        error.__traceback__ = traceback
        return function(*args, **kwargs)


def raise_staged(error: Any, *cause: Any) -> NoReturn:
    """`raise error [from cause]`, where either is known only at run time."""
    where = current().place.location
    handled = next(reversed(current().handling), None)
    raise_object(call(_prepared, (where, handled, error, *cause), {}, Forecast(), "exception"))


def stage_raise(error: BaseException) -> None:
    """End the current region by raising, on each run, an exception that staging met."""
    trace = current()
    where = trace.raised_at.setdefault(error, trace.place.location)
    detached = _anew(error, None)  # It must not keep staging's frames alive.
    emit_all(ops.RAISE, call(_anew, (detached, where), {}, Forecast(), type(error).__name__))


def rebound_variables(code: types.CodeType) -> set[str]:
    """The names of closure variables that this code, or code in it, assigns or deletes."""
    steps = dis.get_instructions(code)
    own = {step.argval for step in steps if step.opname in ("STORE_DEREF", "DELETE_DEREF")}
    nested = (constant for constant in code.co_consts if isinstance(constant, types.CodeType))
    return own.union(*map(rebound_variables, nested))
