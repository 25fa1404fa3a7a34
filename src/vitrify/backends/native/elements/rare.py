"""Functions with a quick formula for nearly every argument, and the C library for the rest.

A branch would stop a loop from vectorising. So the loop calls a scalar function, which names vector
versions of itself that the vectoriser may call in its place:

    scalar(x):  return libm(x) if rare(x) else formula(x)
    vector(xs): return [scalar(x) for x in xs] if any(rare(xs)) else formula(xs)

An element's result does not depend on which version, or which neighbours, it had.
"""

from __future__ import annotations

from collections.abc import Callable

from vitrify.backends.native.elements.emitter import PURE, Emitter
from vitrify.backends.native.llvm import (
    BOOL,
    Callee,
    Function,
    Type,
    Value,
    define_helper,
    target_cpu,
    vector,
)

# Takes an emitter and the arguments; gives the result, and whether it is not to be trusted.
Formula = Callable[..., tuple[Value, Value]]

_ATTRIBUTES = f"noinline speculatable {PURE}"


def with_rare_libm(e: Emitter, name: str, formula: Formula, *arguments: Value) -> Value:
    """The C function `name`, computed by `formula` wherever that is right."""
    module, type = e.f.module, arguments[0].type

    def define_scalar(f: Function) -> None:
        result, rare = formula(Emitter(f, True), *f.arguments)
        with f.if_(rare, likely=False):
            f.ret(Emitter(f, False).libm(name, *f.arguments))
        f.ret(result)

    def define(type: Type, body: Callable[[Function], None]) -> Callee:
        parameters = [type] * len(arguments)
        return define_helper(module, symbol(type), type, parameters, body, attributes=_ATTRIBUTES)

    def symbol(type: Type) -> str:
        return f"vitrify.{name}.{type.suffix}"

    scalar = define(type, define_scalar)
    variants = []
    for lanes in _lane_counts(type):
        wide = vector(type, lanes)
        module.keep(define(wide, lambda f: _define_vector(f, formula, scalar)))
        variants.append(f"_ZGV_LLVM_N{lanes}{'v' * len(arguments)}_{symbol(type)}({symbol(wide)})")
    mapping = f'"vector-function-abi-variant"="{",".join(variants)}"'
    return e.f.call(scalar, *arguments, attributes=mapping)


def _lane_counts(type: Type) -> list[int]:
    """The widths the vectoriser picks: a loop's widest type, at most 8 bytes, fills a register."""
    # LLVM often prefers half of a 64-byte register.
    registers = {target_cpu().vector_bytes, min(target_cpu().vector_bytes, 32)}
    return sorted({size // widest for size in registers for widest in (type.size, 8)})


def _define_vector(f: Function, formula: Formula, scalar: Callee) -> None:
    result, rare = formula(Emitter(f, True), *f.arguments)
    with f.if_(f.intrinsic("vector.reduce.or", rare, result=BOOL), likely=False):
        lanes = f.variable(result.type, result)
        with f.loop(result.type.lanes, hints=[f.module.loop_hint("unroll.disable")]) as lane:
            one = f.call(scalar, *(f.extract(argument, lane) for argument in f.arguments))
            lanes.set(f.insert(lanes.get(), one, lane))
        f.ret(lanes.get())
    f.ret(result)
