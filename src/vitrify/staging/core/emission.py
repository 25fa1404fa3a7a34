"""How nodes enter the program."""

from __future__ import annotations

import functools
from collections.abc import Callable
from functools import partial
from typing import Any

from vitrify import ops
from vitrify.errors import StagingError
from vitrify.ir import OBJECT, Constant, Node, Op, ScalarType, ShapedType, Value
from vitrify.staging.core.trace import current
from vitrify.staging.core.values import Encoded, Staged


def operand(value: Any) -> Value:
    if isinstance(value, Value):
        return value
    return value.value if isinstance(value, Staged) else Constant(value)


def stage(value: Any) -> Staged:
    return value if isinstance(value, Staged) else current().library.wrap(operand(value))


def emit_all(op: Op, /, *operands: Any, **attributes: Any) -> list[Staged]:
    trace = current()
    node = trace.make(op, [operand(value) for value in operands], **attributes)
    results = folded(node) or trace.append(node).results
    return [trace.library.wrap(result) for result in results]


def emit(op: Op, /, *operands: Any, **attributes: Any) -> Staged:
    (result,) = emit_all(op, *operands, **attributes)
    return result


def folded(node: Node) -> list[Value] | None:
    if node.op is ops.SIZE:
        source = node.operands[0].type
        assert isinstance(source, ShapedType)
        size = source.shape[node.attributes["axis"]]
        return None if size is None else [Constant(size)]
    if node.op is not ops.CAST and node.op.name not in ops.ELEMENTWISE:
        return None
    known = [value.value for value in node.operands if isinstance(value, Constant)]
    if len(known) < len(node.operands):
        return None
    try:
        return [Constant(ops.evaluate(node, known)[0], node.result.type)]
    except (OverflowError, ValueError):
        return None  # It raises again when the program gets here.


def check(condition: Any, error: Callable[[str], Exception], message: str, *shown: Any) -> None:
    """Raise `error(message.format(*shown))` at run time unless the condition holds."""
    value = operand(condition)
    if not (isinstance(value, Constant) and value.value):
        emit_all(ops.CHECK, value, *shown, error=error, message=message)


def check_or_refuse(condition: Any, reason: str, way_out: str) -> None:
    refusal = partial(StagingError, way_out=way_out, location=current().place.location)
    check(condition, refusal, literal_message(reason))


def literal_message(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def compute(name: str, *operands: Any) -> Staged:
    """An elementwise op on operands that already share a dtype."""
    return emit(ops.ELEMENTWISE[name], *operands)


def converted(value: Any, target: Any) -> Value:
    """A value as `target`, which is its own type, another scalar type, or object."""
    source = operand(value.real() if isinstance(value, Encoded) else value)
    if target == OBJECT and source.type != OBJECT:
        if isinstance(source, Constant):
            return Constant.object(source.value)
        return emit(ops.BOX, source).value
    if not isinstance(target, ScalarType) or source.type == target:
        return source
    is_cast = source.producer is not None and source.producer.op is ops.CAST
    before = source.producer.operands[0] if source.producer and is_cast else source
    if before.type == target and getattr(source.type, "dtype", None) == target.dtype:
        return before
    return emit(ops.CAST, source, dtype=target.dtype, python=target.python).value


def run_time_refusal(reason: str, way_out: str) -> Callable[[], StagingError]:
    return functools.partial(StagingError, reason, way_out, current().place.location)
