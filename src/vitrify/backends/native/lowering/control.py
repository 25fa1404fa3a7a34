"""Branches, loops and `try`.

A loop looks at signals after a fixed amount of work. One with only scalar work inside does so
between chunks of iterations, which leaves the hot loop free of calls and free to vectorise.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial

from vitrify import ops
from vitrify.analysis.kinds import ELEMENTWISE, STRIDED_VIEWS, is_array
from vitrify.analysis.shapes import ShapeOrigins
from vitrify.backends.native.llvm import BOOL, I32, I64, PTR, VOID, Block, Value, const
from vitrify.backends.native.lowering import list_shifts
from vitrify.backends.native.lowering.checked_integers import difference
from vitrify.backends.native.lowering.walker import Lowering, cost_of, lowers
from vitrify.backends.native.runtime import helpers
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values.arrays import Sizes, same, shape_of
from vitrify.backends.native.values.boxing import Native
from vitrify.backends.native.values.merging import Carrier, hand_over
from vitrify.backends.native.values.number_lists import number_type
from vitrify.errors import StagingError
from vitrify.ir import INT_MAX, OBJECT, Node, Region, ScalarType
from vitrify.ir import Value as Named
from vitrify.loading import loaded
from vitrify.ops.rules import array
from vitrify.ops.tables import table_type

_PARALLEL_LOOPS = "vitrify.backends.native.lowering.functions.parallel_loops"
_CHUNK = 4096
_WORK_IN_AN_ALLOCATION = 100
_BOUNDED_WORK = STRIDED_VIEWS | {ops.LOAD, ops.STORE, ops.SIZE, ops.CHECK, ops.IF, ops.TRY}
_BOUNDED_WORK |= {ops.DECODE, ops.ENCODE}
_ON_A_TABLE = (ops.TABLE_FIND, ops.TABLE_PUT, ops.TABLE_LENGTH)
_ON_ONE_ITEM = (ops.LIST_APPEND, ops.LIST_GET, ops.LIST_SET, ops.LIST_LENGTH)


def _carriers(lowering: Lowering, node: Node, values: Sequence[Named]) -> list[Carrier]:
    origins = cache(lambda: ShapeOrigins(node))

    def lasting_shape(value: Named) -> Sizes | None:
        if not is_array(value) or None not in array(value).shape:
            return None
        shapes = [shape_of(lowering.native_of(each)) for each in origins().of(value)]
        is_one = shapes and all(same(shapes[0], shape) for shape in shapes)
        return shapes[0] if is_one and len(shapes[0]) == len(array(value).shape) else None

    return [
        Carrier(lowering.frame, x.type, lowering.contiguity[x], lasting_shape(x)) for x in values
    ]


@lowers(ops.IF)
def branch(lowering: Lowering, node: Node, condition: Value) -> list[Native]:
    carriers = _carriers(lowering, node, node.results)
    finish = partial(hand_over, lowering.frame, carriers)
    if condition.constant is not None:
        lowering.region(node.regions[0 if condition.constant else 1], [], finish)
    else:
        for arm, region in zip(lowering.f.if_else(condition), node.regions, strict=True):
            with arm:
                lowering.region(region, [], finish)
    return [carrier.get() for carrier in carriers]


def _begin(
    lowering: Lowering, loop: Node, carried: Sequence[Named], initial: Sequence[Native]
) -> list[Carrier]:
    lowering.frame.expect_to_let_go()
    carriers = _carriers(lowering, loop, carried)
    hand_over(lowering.frame, carriers, initial)
    pairs = zip(carried, carriers, strict=True)
    lowering.enter_loop(
        loop.regions[0], {value: c.slot for value, c in pairs if c.slot is not None}
    )
    return carriers


def _iterate(
    lowering: Lowering, body: Region, counter: list[Native], carriers: list[Carrier], end: Block
) -> None:
    """One pass through a loop's body, which jumps to `end` unless it is to go on."""
    f = lowering.f
    go_on = f.variable(BOOL)

    def finish(results: list[Native]) -> None:
        assert isinstance(results[0], Value)
        go_on.set(results[0])
        hand_over(lowering.frame, carriers, results[1:])

    was_in_loop, lowering.frame.is_in_loop = lowering.frame.is_in_loop, True
    lowering.region(body, counter + [carrier.get() for carrier in carriers], finish)
    lowering.frame.is_in_loop = was_in_loop
    with f.if_(~go_on.get()):
        f.jump(end)


def _is_scalar_work(node: Node) -> bool:
    if node.op is ops.CELL_SET:
        return isinstance(node.operands[1].type, ScalarType)
    if node.op in _ON_A_TABLE:
        return OBJECT not in table_type(node.operands[0]).key
    if node.op in _ON_ONE_ITEM:
        return number_type(node.operands[0].type) is not None
    return node.op in _BOUNDED_WORK or (node.op in ELEMENTWISE and not is_array(node.result))


def _usual_nodes(region: Region) -> Iterator[Node]:
    """Without those on the way to an error, which no loop takes often."""
    for node in region.nodes:
        yield node
        for inner in (each for each in node.regions if each.results is not None):
            yield from _usual_nodes(inner)


def work_in(body: Region) -> int:
    """Kernels count their elements themselves. Here they count for their allocation."""
    return 1 + sum(
        _WORK_IN_AN_ALLOCATION
        if not _is_scalar_work(node)
        else 1 + (cost_of(node) if node.op in ELEMENTWISE else 1)
        for node in _usual_nodes(body)
    )


@lowers(ops.WHILE)
def while_loop(lowering: Lowering, node: Node, *initial: Native) -> list[Native]:
    frame, f, (body,) = lowering.frame, lowering.f, node.regions
    carriers, end = _begin(lowering, node, body.parameters, initial), f.new_block("after")
    with f.while_():
        frame.charge(work_in(body))
        frame.poll()
        _iterate(lowering, body, [], carriers, end)
    f.jump(end)
    f.block = end
    return [carrier.get() for carrier in carriers[: len(node.results)]]


def _trip_count(frame: Frame, start: Value, stop: Value, step: Value) -> Value:
    """Capped at a number that no run lives to see, so that counting to it cannot overflow."""
    f, ranges = frame.f, frame.ranges
    backwards = ranges.less(step, 0)
    low, high = f.select(backwards, stop, start), f.select(backwards, start, stop)
    shortest, longest = ranges.exact("subtract", high, low)
    if step.constant in (1, -1) and max(-shortest, longest) < INT_MAX - _CHUNK:
        return ranges.maximum(difference(frame, high, low), 0)
    pace = f.maximum(f.select(backwards, -step, step).unsigned(), 1)
    count = f.minimum((high - low - 1).unsigned() // pace + 1, INT_MAX - _CHUNK).signed()
    return ranges.note(f.select(low < high, count, 0), 0, max(longest, 0))


def _counter(frame: Frame, start: Value, stop: Value, step: Value, trip: Value) -> Value:
    ranges = frame.ranges
    (first_low, first_high), (last_low, last_high) = ranges.of(start), ranges.of(stop)
    slowest, fastest = ranges.of(step)
    low = first_low if slowest >= 0 else last_low + 1 if fastest <= 0 else min(first_low, last_low)
    high = last_high - 1 if slowest >= 0 else max(first_high, last_high if fastest > 0 else low)
    counter = start + trip * step
    if slowest >= 0:
        ranges.note_ceiling(counter, stop, -1)
    elif fastest <= 0:
        ranges.note_ceiling(counter, start, 0)
    return ranges.note(counter, low, max(low, high))


@lowers(ops.FOR)
def for_loop(
    lowering: Lowering, node: Node, start: Value, stop: Value, step: Value, *initial: Native
) -> list[Native]:
    bounds, count = (start, stop, step), _trip_count(lowering.frame, start, stop, step)
    if found := lowering.independence_of(node):
        emit = partial(_run_trips, node, ())
        loaded(_PARALLEL_LOOPS).run_shared(lowering, found, bounds, count, emit)
        return []
    count = list_shifts.trips_left(lowering, node, start, step, count)
    return _run_trips(node, initial, lowering, bounds, const(I64, 0), count)


def _run_trips(
    loop: Node,
    initial: Sequence[Native],
    lowering: Lowering,
    bounds: Sequence[Value],
    first_trip: Value,
    count: Value,
) -> list[Native]:
    """Up to the trip that is numbered `count`."""
    frame, f, (body,), (start, stop, step) = lowering.frame, lowering.f, loop.regions, bounds
    carriers, end = _begin(lowering, loop, body.parameters[1:], initial), f.new_block("after")
    work, rolled = work_in(body), [f.module.loop_hint("unroll.disable")]

    def run(first: Value, last: Value, *, polls: bool) -> None:
        is_short = not polls and last.constant is not None and last.constant <= 16
        with f.loop(last, start=first, hints=[] if is_short else rolled) as trip:
            if polls:
                frame.charge(work)
                frame.poll()
            _iterate(lowering, body, [_counter(frame, start, stop, step, trip)], carriers, end)

    if not all(map(_is_scalar_work, _usual_nodes(body))):
        run(first_trip, count, polls=True)
    elif frame.ranges.of(count)[1] <= _CHUNK:
        frame.charge(count * work)
        run(first_trip, count, polls=False)
    else:
        with f.loop(count, start=first_trip, step=_CHUNK, hints=rolled) as first:
            length = f.minimum(count - first, _CHUNK)
            frame.charge(length * work)
            frame.poll()
            run(first, first + length, polls=False)
    f.jump(end)
    f.block = end
    return [carrier.get() for carrier in carriers]


@lowers(ops.TRY)
def attempt(lowering: Lowering, node: Node) -> list[Native]:
    frame, f, (body, handler) = lowering.frame, lowering.f, node.regions
    carriers = _carriers(lowering, node, node.results)
    finish = partial(hand_over, frame, carriers)
    outer, caught, end = frame.handler, f.new_block("caught"), f.new_block("after")
    frame.handler, first_slot = caught, frame.slot_count
    lowering.region(body, [], finish)
    f.jump(end)
    frame.handler, f.block = outer, caught
    error = helpers.catch(f)
    frame.release_since(first_slot)
    with frame.scope():
        frame.keep(error)
        kind = frame.constant(StagingError)
        is_refusal = f.call_external("PyErr_GivenExceptionMatches", I32, error, kind) != 0

        def finish_unless_refused(results: list[Native]) -> None:
            with f.if_(is_refusal, likely=False):
                f.jump(frame.handler)
            finish(results)

        with _handling(frame, error, is_refusal):
            lowering.region(handler, [error], finish_unless_refused)
    f.jump(end)
    f.block = end
    return [carrier.get() for carrier in carriers]


@contextmanager
def _handling(frame: Frame, error: Value, is_refusal: Value) -> Iterator[None]:
    """As in an `except` block, `sys.exception()` is `error`, and new errors have it as context."""
    f, outer = frame.f, frame.handler
    previous = frame.keep(f.call_external("PyErr_GetHandledException", PTR))
    f.call_external("PyErr_SetHandledException", VOID, error)
    frame.handler = f.new_block("failed")
    with f.at(frame.handler):
        f.call_external("PyErr_SetHandledException", VOID, previous)
        with f.if_(is_refusal):
            helpers.throw(f, error)
        f.jump(outer)
    yield
    frame.handler = outer
    f.call_external("PyErr_SetHandledException", VOID, previous)
