"""The rules of vitrify's own functions, by their names in `wrappers.INTRINSICS`."""

from __future__ import annotations

import functools
import operator
from typing import Any

from vitrify import wrappers
from vitrify.staging.containers.plain import adopt
from vitrify.staging.core.demands import concrete
from vitrify.staging.core.exceptions import throw
from vitrify.staging.core.seams import Rule, apply
from vitrify.staging.core.values import is_opaque, options_in
from vitrify.staging.derivatives import custom, marks
from vitrify.staging.prelude import derivatives, trees

_BEGIN = Rule(marks.begin)


def _bound(name: str, *args: Any) -> Any:
    function = next(each for each in wrappers.INTRINSICS if each.__name__ == name)
    return functools.partial(function, *args)


def _positions(argnums: Any, count: int) -> tuple[int, ...]:
    given = argnums if type(argnums) is tuple else (argnums,)
    if not all(type(at) is int and -count <= at < count for at in given):
        throw(TypeError(f"argnums is {argnums}, and the call has {count} positional arguments"))
    if len({at % count for at in given}) < len(given):
        throw(ValueError(f"argnums names an argument twice: {argnums}"))
    return tuple(at % count for at in given)


def differentiate(
    kind: Any, function: Any, argnums: Any, has_aux: Any, /, *args: Any, **kwargs: Any
) -> Any:
    kind, argnums, has_aux = concrete((kind, argnums, has_aux))
    positions, named = _positions(argnums, len(args)), adopt(kwargs)

    def chosen(parts: Any) -> Any:
        return parts if type(argnums) is tuple else parts[0]

    if kind == "hessian":
        kind, function = "jacobian", _bound("differentiate", "jacobian", function, argnums, False)
    if kind == "jacobian":
        result, rows = apply(
            derivatives.jacobian, _BEGIN, function, positions, Rule(marks.is_tall), args, named
        )
        return apply(trees.rebuilt, result, tuple(map(chosen, rows)))
    result, gradients = apply(
        derivatives.value_and_grad, _BEGIN, function, positions, has_aux, args, named
    )
    if kind == "value_and_grad":
        return result, chosen(gradients)
    return (chosen(gradients), apply(operator.getitem, result, 1)) if has_aux else chosen(gradients)


def _maker(kind: str) -> Any:
    return lambda f, argnums=0, *, has_aux=False: _bound("differentiate", kind, f, argnums, has_aux)


RULES = {
    **{kind: _maker(kind) for kind in ("grad", "value_and_grad", "jacobian", "hessian")},
    "is_opaque": lambda thing: any(map(is_opaque, options_in([thing]))),
    "differentiate": differentiate,
    "vjp": lambda f, /, *args: apply(derivatives.vjp, _BEGIN, f, args, False),
    "lasting_vjp": lambda f, /, *args: apply(derivatives.vjp, _BEGIN, f, args, True),
    "jvp": lambda f, args, tangents: apply(derivatives.jvp, _BEGIN, f, args, tangents),
    "custom_vjp": lambda f, backward: _bound("with_custom_rule", f, backward),
    "with_custom_rule": custom.call,
    "stop_gradient": lambda x: custom.stop(x),
}
