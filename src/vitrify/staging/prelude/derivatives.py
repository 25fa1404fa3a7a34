"""The part of the prelude for derivatives. Each is made of spans and their pullbacks.

`begin()` opens a span, and gives `activate(values)`, `run(call, arguments)` and `end(outputs)`.
The last gives the pullback, from a cotangent or None for each output to one for each value.
A pullback is linear, so its own pullback pushes tangents forward.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from vitrify.staging.prelude import trees


def _run(begin: Any, function: Any, args: Any, kwargs: Any, positions: Any) -> tuple[Any, ...]:
    """The function's result, the span's `end`, and the differentiated arguments."""
    chosen = tuple([args[at] for at in positions])
    inputs = trees.leaves(chosen)
    activate, run, end = begin()
    active, given = trees.rebuilt(chosen, activate(inputs)), list(args)
    for at, argument in zip(positions, active):  # noqa: B905
        given[at] = argument
    return run(lambda: function(*given, **kwargs), active), end, active


def fitted(value: Any, shape: Any, dtype: Any) -> Any:
    if np.shape(value) != shape:
        raise ValueError("a tangent or cotangent must have the shape of its value")
    if np.iscomplexobj(value) and dtype.kind != "c":
        raise TypeError("a real value takes a real tangent or cotangent")
    return np.asarray(value, dtype)[()] if len(shape) == 0 else np.asarray(value, dtype)


def _forms(values: Any) -> tuple[Any, ...]:
    return tuple([(np.shape(each), np.asarray(each).dtype) for each in values])


def _skeleton(tree: Any) -> Any:
    return trees.rebuilt(tree, (0,) * len(trees.leaves(tree)))


def _fitting(model: Any, forms: Any, tree: Any) -> tuple[Any, ...]:
    pairs = zip(trees.leaves_like(model, tree), forms)  # noqa: B905
    return tuple([fitted(value, *form) for value, form in pairs])


def value_and_grad(
    begin: Any, function: Any, positions: Any, has_aux: bool, args: Any, kwargs: Any
) -> Any:
    result, end, active = _run(begin, function, args, kwargs, positions)
    if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
        raise TypeError("with has_aux, the function must return a pair")
    model = _skeleton(active)
    pull, (value,) = end((result[0] if has_aux else result,), True)
    return result, trees.rebuilt(model, pull((np.asarray(value).dtype.type(1),)))


def _pull_back(pull: Any, inputs: Any, outputs: Any, forms: Any, cotangent: Any) -> Any:
    return trees.rebuilt(inputs, pull(_fitting(outputs, forms, cotangent)))


def vjp(begin: Any, function: Any, args: Any, outlives: bool) -> Any:
    result, end, active = _run(begin, function, args, {}, tuple(range(len(args))))
    pull, outputs = end(trees.leaves(result), False, outlives)
    return result, functools.partial(
        _pull_back, pull, _skeleton(active), _skeleton(result), _forms(outputs)
    )


def _pushing(around: Any, pull: Any, outputs: Any) -> Any:
    """From the span around the function's. Any cotangent would do, but zeros hide infinities."""
    activate, _, end = around
    return end(pull(activate(tuple([_filled(each, 1) for each in outputs]))))[0]


def _filled(model: Any, number: int) -> Any:
    return np.full_like(model, number) if np.ndim(model) else np.asarray(model).dtype.type(number)


def jvp(begin: Any, function: Any, args: Any, tangents: Any) -> Any:
    if not (isinstance(args, tuple | list) and isinstance(tangents, tuple | list)):
        raise TypeError("jvp takes a tuple of arguments, and one of their tangents")
    args = tuple(args)
    given = _fitting(args, _forms(trees.leaves(args)), tuple(tangents))
    around = begin()
    result, end, _ = _run(begin, function, args, {}, tuple(range(len(args))))
    pull, outputs = end(trees.leaves(result))
    return result, trees.rebuilt(result, _pushing(around, pull, outputs)(given))


def _by_unit_vectors(linear: Any, sources: Any, at: int, targets: Any) -> list[Any]:
    """For each target, an array whose rows are what the unit vectors of one source give there."""
    source = np.asarray(sources[at])
    tables = [np.empty((source.size, *np.shape(x)), np.asarray(x).dtype) for x in targets]
    for index in range(source.size):
        unit = (np.arange(source.size) == index).astype(source.dtype).reshape(source.shape)
        seeds = tuple(
            [(unit if unit.ndim else unit[()]) if n == at else None for n in range(len(sources))]
        )
        for table, row in zip(tables, linear(seeds)):  # noqa: B905
            table[index] = row
    return [table.reshape((*source.shape, *table.shape[1:])) for table in tables]


def jacobian(
    begin: Any, function: Any, positions: Any, is_tall: Any, args: Any, kwargs: Any
) -> Any:
    """Gives the result, and for each of its leaves the blocks of all the arguments."""
    around = begin()
    result, end, active = _run(begin, function, args, kwargs, positions)
    pull, outputs = end(trees.leaves(result))
    inputs = trees.leaves(active)
    if any(map(np.iscomplexobj, (*inputs, *outputs))):
        raise TypeError("a Jacobian needs real arguments and results")
    if is_tall(outputs, inputs):
        push = _pushing(around, pull, outputs)
        columns = [_by_unit_vectors(push, inputs, at, outputs) for at in range(len(inputs))]
        rows = [
            [_turned(c[at], np.ndim(x)) for c, x in zip(columns, inputs, strict=True)]
            for at in range(len(outputs))
        ]
    else:
        rows = [_by_unit_vectors(pull, outputs, at, inputs) for at in range(len(outputs))]
    return result, [trees.rebuilt(active, [x if x.ndim else x[()] for x in row]) for row in rows]


def _turned(block: Any, count: int) -> Any:
    return block.transpose((*range(count, block.ndim), *range(count))).copy()


def one_each(found: Any, count: int) -> tuple[Any, ...]:
    found = found if isinstance(found, tuple) or count != 1 else (found,)
    if len(found) != count:
        raise ValueError("the rule of a custom_vjp must give one value for each argument")
    return tuple(found)


def custom(attach: Any, unpack: Any, backward: Any, result: Any, args: Any) -> Any:
    """`attach(results, arguments, pull)` gives the results, with that rule."""

    def pull(cotangents: Any, results: Any) -> Any:
        found = backward(trees.rebuilt(result, cotangents), trees.rebuilt(result, results), *args)
        parts: list[Any] = []
        for argument, part in zip(args, unpack(found, len(args))):  # noqa: B905
            count = len(trees.leaves(argument))
            parts.extend((None,) * count if part is None else trees.leaves_like(argument, part))
        return tuple(parts)

    return trees.rebuilt(result, attach(trees.leaves(result), trees.leaves(args), pull))
