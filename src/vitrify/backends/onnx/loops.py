"""Turns a loop into a `Loop` that carries what it writes, and where it can no large array."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from vitrify import ops
from vitrify.analysis.kinds import carried
from vitrify.backends.onnx.filling import filling_writes
from vitrify.backends.onnx.memory import Buffer, Reference
from vitrify.backends.onnx.translator import Translator, assign, take_results
from vitrify.backends.onnx.write_logs import WriteLog, touched_in_parts
from vitrify.backends.onnx.writer import BOOL, I64, U64, Tensor
from vitrify.ir import INT_MAX, Constant, Node, Value

# From the trip's number and what is carried, to whether to go on and what is carried next.
Trip = Callable[[list[Buffer], Tensor, Sequence[Tensor]], list[Tensor]]


def loop(t: Translator, node: Node) -> None:
    (body,), triples, count = node.regions, carried(node), None
    if node.op is ops.FOR:
        start, stop, step = map(t.tensor, node.operands[:3])
        count = range_length(start, stop, step, node.operands[2])
    if body.results is None:
        assert count is not None
        t.fail_if(count > 0, "raise")
        for result, (initial, _, _) in zip(node.results, triples, strict=True):
            t.receive(result, t.handle(initial, result))
        return
    go_on, *updates = body.results
    parameters = [parameter for _, parameter, _ in triples]

    def trip(buffers: list[Buffer], number: Tensor, tensors: Sequence[Tensor]) -> list[Tensor]:
        assign(buffers, tensors)
        for parameter, handle in zip(parameters, tensors[len(buffers) :], strict=True):
            t.receive(parameter, handle)
        if node.op is ops.FOR:
            t.values[body.parameters[0]] = start + number * step
        t.region(body)
        handles = map(t.handle, updates, parameters)
        return [t.tensor(go_on), *(buffer.tensor for buffer in buffers), *handles]

    handles = [t.handle(initial, parameter) for initial, parameter, _ in triples]
    filled = filling_writes(node, t.known_array, t.sharing.root)
    touched = touched_in_parts(node, t.known_array, t.sharing.root)
    if touched.keys() - filled.keys():
        _with_logs(t, node, touched, count, handles, trip)
    else:
        _with_scans(t, node, filled, count, handles, trip)


def _with_scans(
    t: Translator,
    node: Node,
    filled: dict[Buffer, list[Node]],
    count: Tensor | None,
    handles: list[Tensor],
    trip: Trip,
) -> None:
    t.postponed |= {write: None for writes in filled.values() for write in writes}
    writer, buffers = t.writer, [buffer for buffer in t.written_by(node) if buffer not in filled]

    def iterate(number: Tensor, *tensors: Tensor) -> list[Tensor]:
        results = trip(buffers, number, tensors)
        for writes in filled.values():
            pairs = filter(None, map(t.postponed.pop, writes))
            results += [writer.op("Concat", *parts, axis=0) for parts in zip(*pairs, strict=True)]
        return results

    initial = [*(buffer.tensor for buffer in buffers), *handles]
    results = writer.loop(count, writer.constant(True, BOOL), initial, iterate)
    for buffer in reversed(filled):
        values, positions = results.pop(), results.pop()
        Reference(buffer).assign_at(positions, values)
    take_results(t, node, buffers, results)


def _with_logs(
    t: Translator,
    node: Node,
    touched: dict[Buffer, set[Value]],
    count: Tensor | None,
    handles: list[Tensor],
    trip: Trip,
) -> None:
    """An outer loop carries the arrays, and an inner one runs until a log is full."""
    writer, yes = t.writer, t.writer.constant(True, BOOL)
    others = [buffer for buffer in t.written_by(node) if buffer not in touched]
    views = {
        x: found for x, found in t.values.items() if any(x in each for each in touched.values())
    }
    positions = {x: t.reference(x).flat_positions() for x in views}

    def stretch(_: Tensor, done: Tensor, *tensors: Tensor) -> list[Tensor]:
        logs = list(map(WriteLog, tensors[: len(touched)]))
        for log, names in zip(logs, touched.values(), strict=True):
            t.values |= {x: Reference(log, positions=positions[x]) for x in names}
        own = [variable for log in logs for variable in log.variables]

        def iterate(_: Tensor, __: Tensor, number: Tensor, *tensors: Tensor) -> list[Tensor]:
            go_on, *results = trip([*own, *others], number, tensors)
            stays = functools.reduce(Tensor.__and__, map(WriteLog.has_room, logs), go_on)
            return [stays, go_on, number + 1, *results]

        initial = [yes, done, *(each.tensor for each in own), *tensors[len(touched) :]]
        go_on, now, *results = writer.loop(
            None if count is None else count - done, yes, initial, iterate
        )
        assign(own, results)
        go_on = go_on if count is None else go_on & (now < count)
        return [go_on, now, *map(WriteLog.applied, logs), *results[len(own) :]]

    shapes = [buffer.tensor.shape for buffer in touched]
    initial = [*(x.tensor.flat() for x in touched), *(x.tensor for x in others), *handles]
    _, *results = writer.loop(None, yes, [writer.constant(0), *initial], stretch)
    results[: len(shapes)] = map(Tensor.reshape, results, shapes)
    t.values |= views
    take_results(t, node, [*touched, *others], results)


def range_length(start: Tensor, stop: Tensor, step: Tensor, known_step: Value) -> Tensor:
    """In unsigned integers, which hold the distance between any two bounds."""
    where, is_rising = start.writer.where, step > 0
    if isinstance(known_step, Constant) and known_step.value > 0:
        low, high = start, stop
    else:
        low, high = where(is_rising, start, stop), where(is_rising, stop, start)
    count = high - low
    if step is not step.writer.constant(1):
        count = ((count - 1).cast(U64) / abs(step).cast(U64)).cast(I64) + 1
    return where(low < high, where(count < 0, INT_MAX, count), 0)
