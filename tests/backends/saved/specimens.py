"""The programs behind the files in version_1/. Those files are never written again."""

import dataclasses
from collections import OrderedDict, namedtuple
from functools import partial

import numpy as np
from support.graphs import sketch

from vitrify import InputSpec, StagingError, ir, ops
from vitrify.signature.host_kinds import Opaque
from vitrify.signature.invocation import Invocation
from vitrify.signature.templates import Fixed, Hole, Make

F64 = np.dtype(np.float64)
OP_INPUTS = np.array([[0.25, 0.5, 0.75], [0.125, 0.875, 0.375]]), np.array([1, 0, 1])


def elementwise_ops(s, x, indices):
    z = s.complex(x, x)
    results = [s.real(z), s.imag(z), s.complex_part(z, part="imag"), s.ldexp(x, indices)]
    results += [s.where(s.less(x, 0.4), x, 2.0), s.erf(x), s.erfc(x), s.arccosh(s.add(x, 1.0))]
    number, whole = s.load(x, 0, 0), s.load(indices, 0)
    for name, ufunc in ops.UFUNCS.items():
        source = number if any(loop.startswith("d") for loop in ufunc.types) else whole
        if name not in ("ldexp", "arccosh"):
            others = [s.add(source, source), s.square(source)][: ufunc.nin - 1]
            results.append(getattr(s, name)(source, *others))
    return [*results, s.cast(x, dtype=np.dtype("f4")), s.cast(3, dtype=F64, python=True)]


def array_ops(s, x, indices):
    mask, flipped = s.greater(x, 0.4), s.transpose(x, axes=(1, 0))
    blank, fresh = s.empty(2, 3, dtype=F64), s.empty_like(x, dtype=F64)
    s.assign(blank, x)
    s.assign(fresh, s.full_like(x, 7.0))
    s.store(blank, s.load(x, 1, -1), 0, 0)
    s.scatter(fresh, 1.0, indices, combine="add")
    s.assign_masked(blank, -1.0, mask)
    return [
        *(blank, fresh, s.part(x, 0, None, slice(2, None, -2)), s.size(x, axis=1), s.diagonal(x)),
        *(s.reshape(flipped, -1), s.contiguous(flipped), s.broadcast_to(indices, 2, 3)),
        *(s.full(1.5, 2), s.iota(4), s.literal(contents=np.array([True, False])), s.pack(1, 2)),
        *(s.copy(flipped, order="K"), s.concatenate(x, x, axis=0), s.gather(x, indices)),
        *(s.compress(x, mask), *s.nonzero(mask), s.matmul(x, flipped)),
        s.reduce(x, ufunc="maximum", axes=(1,), keepdims=True),
        s.arg_reduce(x, kind="argmin", axis=1),
        s.accumulate(x, ufunc="add", axis=0),
    ]


def host_call(s, function, result, *operands):
    template = Make(Fixed(function), tuple(map(Hole, range(len(operands)))))
    call = Invocation("call", template, len(operands), None, None, False, Opaque())
    call.result = result
    return s.host(*operands, function=call, types=(result,), pure=True)


def control_ops(s, x, indices):
    items, first = s.list_new(item=ir.INT), s.load(indices, 0)
    s.repeat(4, lambda i: s.list_append(items, i))
    s.list_set(items, 0, s.list_pop(items, -1))
    s.check(s.less(first, np.int64(5)), first, error=IndexError, message="{} is too large")

    s.check(True, error=partial(StagingError, way_out="Do not.", location=None), message="No.")
    refusal = partial(StagingError, "No.", "Do not.", None)
    refusing = s.block(lambda: s.raise_(host_call(s, refusal, ir.OBJECT)))
    s.if_(False, regions=[refusing, s.block(lambda: [])])

    def double(value):
        doubled = s.multiply(value, 2)
        return [s.less(doubled, 100), doubled]

    failing = s.block(lambda: s.raise_(host_call(s, ValueError, ir.OBJECT, first)))
    arms = [s.block(lambda: [x, x]), s.block(lambda: [x, ir.Undefined(x.type)])]
    return [
        *(s.list_length(items), s.list_get(items, 1), s.list_join(items, axis=0, stack=True)),
        *s.if_(s.greater(first, np.int64(0)), regions=arms),
        s.while_(3, regions=[s.block(double, ir.INT)]),
        s.try_(regions=[failing, s.block(lambda error: [8], ir.OBJECT)]),
        s.box(x),
        host_call(s, np.sort, ir.ArrayType(F64, (2, 3)), x),
    ]


def every_op():
    def body(*inputs):
        return [*elementwise_ops(*inputs), *array_ops(*inputs), *control_ops(*inputs)]

    return sketch(body, *OP_INPUTS)


Span = namedtuple("Span", "low high")
LIMITS = Span(1, 2)
WEIGHTS = np.asfortranarray(np.arange(6.0).reshape(3, 2))
LEVELS = [25, 75]
EXTRAS = [{"key": {1}}, LIMITS, slice(1, None)]


@dataclasses.dataclass
class Point:
    x: float
    tag: str


def every_form(x, /, table, span, samples, unused, *, mode):
    """Each kind of argument, constant, template and helper."""
    if x[0] < -2:
        raise ValueError(f"{x[0]:.1f} is {mode!r}" + "{:>3}".format(len(x)))  # noqa: UP032
    if x[0] < -1:
        raise KeyError("constant") from IndexError(1)
    total = sum(value for value in samples)
    first, *_ = roots = np.roots(x + table["shift"])
    largest = 0.0
    for root in roots:
        largest = max(largest, float(abs(root)))
    numbers = [float(value) for value in x]
    return {
        "linear": (x[:3] @ WEIGHTS * span.high, np.linalg.eigh(np.diag(x)).eigenvalues),
        "host": (np.percentile(x, q=LEVELS), float(roots.real.max()), float(abs(first)), largest),
        "sorted": (sorted(numbers, key=lambda v: -v), sorted([x[1], x[0]], key=lambda v: v)),
        "lists": [[(i, v) for i, v in enumerate(x)], [v if v > 1 else None for v in x]],
        "row": [[float(a * b) for a in x] for b in x][1],
        "rows": [[float(a * b) for a in x] for b in x],
        "records": (Span(x[0], 1), Point(x[1], mode), OrderedDict(a=x[0]), EXTRAS),
        "choice": None if x[0] > 1 else x,
        "total": total + table["shift"],
        "constants": (..., True, -(2**70), -0.0, 1j, b"\0", np.int8(3), x.dtype, frozenset([1])),
        "spans": (range(2), [slice(1, None)], np.percentile(x, 50, axis=(0,))),
    }


def form_arguments(x):
    return (x, {"shift": 0.5, "unread": x}, Span(None, 3), [0.25] * 40, None), {"mode": "fast"}


FORM_SPEC = InputSpec(("n",), F64)
