"""Turns a nest into a function, and calls it.

What a kernel writes overlaps nothing that it reads through another stream. Its pointers say so to
LLVM, which then vectorises the innermost loop with no checks of its own.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TypeAlias

from vitrify.backends.native.elements import Element, from_parts, load_element, parts
from vitrify.backends.native.llvm import (
    FALSE,
    I64,
    PTR,
    TRUE,
    VOID,
    Block,
    Callee,
    Function,
    Operand,
    Value,
    Variable,
    binary,
    coerce,
    poison,
    struct,
)
from vitrify.backends.native.nests import schedule
from vitrify.backends.native.nests.nest import Nest, Step, Stream
from vitrify.backends.native.nests.partition import Combine, Pieces, in_chunks
from vitrify.backends.native.nests.schedule import Loop
from vitrify.backends.native.values.arrays import ZERO, Order, Tensor, product

# Costs are in additions for one element.
_CHEAP_BODY = 9
_HUGE_BODY = 250
_MOST_WORK_INLINED = 100
_MOST_WORK_UNROLLED = 64
_MOST_SWITCHES = 3


class Kernel:
    """The function being written. `index` is the position in each of `loops`.

    `known` has the constants that this version may take for values of the caller's, by name.
    """

    def __init__(self, nest: Nest, loops: list[Loop], known: Mapping[str, Value]) -> None:
        self.f = Function(nest.frame.f.module, Callee("@kernel", VOID, ()), "internal", "nounwind")
        self.cost = nest.cost
        self.loops = loops
        self.index = [ZERO] * len(loops)
        self.is_inlined = False
        self.arguments: list[Value] = []
        self.interrupted: Block | None = None
        self._known, self._run = known, nest.frame.run
        self._parameters: dict[tuple[str, str, bool], Value] = {}

    def take(self, value: Value, *, written: bool = False) -> Value:
        """A value of the caller's, as this function sees it."""
        if value.constant is not None or value.owner is self.f:
            return self.f.own(value)
        if value.ref in self._known:
            return self.f.own(self._known[value.ref])
        key = value.type.text, value.ref, written  # A constant reads alike in both float widths.
        if key not in self._parameters:
            attributes = ["noalias"] if value.type is PTR else []
            self._parameters[key] = self.f.add_parameter(value.type, *attributes)
            self.arguments.append(value)
        return Value(value.type, self._parameters[key].ref, self.f)

    def extent(self, level: int) -> Value:
        return self.take(self.loops[level].extent)

    def address(self, stream: Stream) -> Value:
        address = self.take(stream.base, written=stream.written) + stream.offset
        for index, loop in zip(self.index, self.loops, strict=True):
            stride = self.take(loop.strides[stream])
            if stream.array and stride.constant is None and loop is self.loops[-1]:
                # Strides are aligned. Saying so stops LLVM from betting that this one is 1.
                stride &= -stream.array.dtype.alignment
            place = index + self.take(loop.start)
            if address.type is PTR:
                address = self.f.step(address, place, stride)
            else:  # A stream of positions.
                address += binary("*", place, stride, "nsw")
        return address

    def load(self, stream: Stream) -> Element:
        assert stream.array is not None
        return load_element(self.f, self.address(stream), stream.array.dtype)

    def evaluate(self, step: Step) -> Element:
        """The step's element at the current index."""
        return next(self.evaluate_all([step]))

    def evaluate_all(self, steps: Iterable[Step]) -> Iterator[Element]:
        """Each step is emitted when it is asked for, but what they share only once."""
        known: dict[Step, Element] = {}

        def visit(step: Step) -> Element:
            if step not in known:
                known[step] = step.emit(self, [visit(operand) for operand in step.inputs])
            return known[step]

        return map(visit, steps)

    @property
    def is_strided(self) -> bool:
        """Whether the innermost loop needs more than plain vector loads and stores."""
        for stream, stride in self.loops[-1].strides.items():
            if stream.array is None:
                continue
            if stride.constant is None or abs(stride.constant) > 2 * stream.array.dtype.itemsize:
                return True
        return False

    def hints(self, *, width: int | None = None, interleave: int | None = None) -> list[str]:
        """For the innermost loop. Each copy of its body costs compile time, so few are made."""
        hint = self.f.module.loop_hint
        extent = self.loops[-1].extent.constant
        if extent is not None and extent <= 8 and extent * self.cost <= _MOST_WORK_UNROLLED:
            return []
        if width is None and self.is_strided and self.cost <= _CHEAP_BODY:
            width = 1
        if extent is not None and extent < 16 and self.is_strided:
            width = width and 1  # LLVM may decline, and then says so on the user's stderr.
        if interleave is None:
            is_short = extent is not None and extent < 32
            is_bulky = self.is_strided or self.cost > _HUGE_BODY
            interleave = 1 if width == 1 or is_short or is_bulky else 2
        hints = [hint("unroll.disable"), hint("interleave.count", interleave)]
        return hints if width is None else [*hints, hint("vectorize.width", width)]

    @contextmanager
    def along(self, level: int, start: Operand, stop: Value, hints: list[str]) -> Iterator[None]:
        with ExitStack() as stack:
            if (chunk := self.loops[level].chunk) is not None:
                self.interrupted = self.interrupted or self.f.new_block("interrupted")
                run = self.take(self._run)
                chunks = in_chunks(self.f, run, start, stop, self.take(chunk), self.interrupted)
                start, stop = stack.enter_context(chunks)
            self.index[level] = stack.enter_context(self.f.loop(stop, start=start, hints=hints))
            yield
        self.index[level] = ZERO

    @contextmanager
    def over(self, levels: Sequence[int], given: list[str] | None = None) -> Iterator[None]:
        """Runs these loops in full, one inside the other, with the `given` hints if any."""
        with ExitStack() as stack:
            for level in levels:
                is_innermost = level == len(self.loops) - 1
                hints = given or (self.hints() if is_innermost else self.rolled())
                stack.enter_context(self.along(level, 0, self.extent(level), hints))
            yield

    @contextmanager
    def narrowed(self, start: Value, extent: Operand) -> Iterator[None]:
        """Inside, the innermost loop is this part of it. LLVM does best when it counts from 0."""
        *outer, inner = whole = self.loops
        part = replace(inner, start=self.take(inner.start) + start, extent=coerce(extent, I64))
        self.loops = [*outer, part]
        yield
        self.loops = whole

    def rolled(self) -> list[str]:
        """Hints for an outer loop."""
        return [] if self.is_tiny else [self.f.module.loop_hint("unroll.disable")]

    @property
    def is_tiny(self) -> bool:
        extents = [loop.extent.constant for loop in self.loops]
        work = float(self.cost)
        for extent in extents:
            work *= _MOST_WORK_INLINED + 1 if extent is None else extent
        return work <= _MOST_WORK_INLINED


Body: TypeAlias = Callable[[Kernel], Element | None]


def orders_for(guide: Tensor) -> list[Order]:
    """The orders of loops that may walk this tensor as it lies in memory, the likeliest first."""
    c_order = tuple(range(guide.rank))
    if guide.long_axes is None:
        return [c_order, c_order[::-1]]
    return [guide.layout.order or c_order]


def launch(
    nest: Nest,
    body: Body,
    orders: Sequence[Order],
    marked: Collection[int] = (),
    *,
    allowed: Callable[[list[Loop]], Value] = lambda loops: TRUE,
    fallback: Order | None = None,
    parallel: bool = False,
    combine: Combine | None = None,
) -> Element | None:
    """Runs the first of `orders` that is `allowed` and has unit strides, or else `fallback`.

    `body` writes the loops, once for each version, and may give an element to return. A `parallel`
    kernel may be run on any pieces of its unmarked loops, at once. One whose results can `combine`
    may be run on pieces of all its loops.
    """
    frame, f = nest.frame, nest.frame.f
    frame.charge(product(nest.shape) * nest.cost)
    done = f.new_block("launched")
    results: list[Variable] = []

    def call_by_switches(loops: list[Loop]) -> None:
        known: dict[str, Value] = {}
        for switch in nest.switches[:_MOST_SWITCHES] if nest.cost <= _HUGE_BODY else ():
            if switch.ref not in known:
                with f.if_(switch):
                    call([replace(loop) for loop in loops], known | {switch.ref: TRUE})
                known[switch.ref] = FALSE
        call(loops, known)

    def call(loops: list[Loop], known: Mapping[str, Value]) -> None:
        pieces = Pieces(nest, schedule.merge(f, loops), parallel, combine)
        kernel = Kernel(nest, pieces.loops, known)
        values = pieces.call(_define(kernel, body), kernel.arguments)
        results.extend(f.variable(value.type) for value in values[len(results) :])
        for variable, value in zip(results, values, strict=True):
            variable.set(value)
        f.jump(done)

    for order in orders:
        loops = schedule.arrange(nest, order, marked)
        condition = allowed(loops) & schedule.assume_unit_strides(loops)
        if condition.constant == 1:
            call_by_switches(loops)
            break
        if condition.constant is None:
            with f.if_(condition):
                call_by_switches(loops)
    else:
        call(schedule.arrange(nest, orders[0] if fallback is None else fallback, marked), {})
    f.block = done
    return from_parts([variable.get() for variable in results]) if results else None


def _define(kernel: Kernel, body: Body) -> Callee:
    f = kernel.f
    element = body(kernel)
    values = () if element is None else parts(element)
    f.callee.result = struct(*(value.type for value in values)) if values else VOID
    packed = poison(f.callee.result)
    for position, value in enumerate(values):
        packed = f.insert(packed, value, position)
    f.ret(packed if values else None)
    if kernel.interrupted is not None:
        with f.at(kernel.interrupted):
            f.ret(poison(f.callee.result) if values else None)
    # Kept apart, kernels are optimised one by one, and compile time stays linear.
    f.attributes += " alwaysinline" if kernel.is_tiny or kernel.is_inlined else " noinline"
    return f.module.outline("kernel", f)
