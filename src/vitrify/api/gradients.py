"""`grad` and its kin. Staging has a rule for each, so these bodies run only in plain Python."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from vitrify.api.static import StaticFunction
from vitrify.loading import loaded
from vitrify.wrappers import intrinsic

_T = TypeVar("_T")
Argnums = int | tuple[int, ...]


@functools.lru_cache(maxsize=64)
def _compiled(rule: Callable[..., Any], code: Hashable) -> Callable[..., Any]:
    """One for each code, so that many functions do not count as one that keeps changing."""
    loaded("vitrify.api.fallback.recovering")
    from vitrify.api.dispatch import Insistent

    dispatcher = Insistent(rule, None, lambda first: None)
    return lambda *args, **kwargs: dispatcher.first(*args, **kwargs)


def _run(rule: Callable[..., Any], function: Any, *args: Any, **kwargs: Any) -> Any:
    inner = function
    while hasattr(inner, "__wrapped__") or isinstance(inner, functools.partial):
        inner = inner.__wrapped__ if hasattr(inner, "__wrapped__") else inner.func
    code: Any = getattr(inner, "__code__", type(inner))
    return _compiled(rule, code)(*args, **kwargs)


@intrinsic
def differentiate(
    kind: str, f: Any, argnums: Argnums, has_aux: bool, /, *args: Any, **kwargs: Any
) -> Any:
    return _run(differentiate, f, kind, f, argnums, has_aux, *args, **kwargs)


def _like(function: Any, rule: Callable[..., Any], *settings: Any) -> Any:
    if not callable(function):
        raise TypeError(f"expected something callable, not {type(function).__name__}")
    return functools.update_wrapper(functools.partial(rule, *settings), function, updated=())


def _derivative(kind: str, f: Any, argnums: Argnums, has_aux: bool) -> StaticFunction[..., Any]:
    positions = tuple(argnums) if isinstance(argnums, tuple | list) else argnums
    static = StaticFunction(_like(f, differentiate, kind, f, positions, bool(has_aux)), None, False)
    static.binds = hasattr(type(f), "__get__") and not hasattr(f, "__self__")
    return static


@intrinsic
def grad(
    f: Callable[..., Any], argnums: Argnums = 0, *, has_aux: bool = False
) -> StaticFunction[..., Any]:
    """A static function that gives the gradient of `f`'s real scalar result, with `f`'s effects.

    It is shaped like the argument, or is a tuple for a tuple of `argnums`. With `has_aux`, `f`
    returns a pair, and this gives `(gradient, aux)`.
    """
    return _derivative("grad", f, argnums, has_aux)


@intrinsic
def value_and_grad(
    f: Callable[..., Any], argnums: Argnums = 0, *, has_aux: bool = False
) -> StaticFunction[..., Any]:
    """Like `grad`, and gives `(f(...), gradient)`."""
    return _derivative("value_and_grad", f, argnums, has_aux)


@intrinsic
def jacobian(f: Callable[..., Any], argnums: Argnums = 0) -> StaticFunction[..., Any]:
    """A static function that gives all first derivatives, with the result's axes first."""
    return _derivative("jacobian", f, argnums, False)


@intrinsic
def hessian(f: Callable[..., Any], argnums: Argnums = 0) -> StaticFunction[..., Any]:
    """The Jacobian of the Jacobian."""
    return _derivative("hessian", f, argnums, False)


@intrinsic
def lasting_vjp(f: Callable[..., Any], /, *args: Any) -> Any:
    raise NotImplementedError("it is always staged")


@intrinsic
def vjp(f: Callable[..., _T], /, *args: Any) -> tuple[_T, Callable[[Any], tuple[Any, ...]]]:
    """`f(*args)`, and a function from a cotangent of that to one for each argument."""
    return _run(lasting_vjp, f, f, *args)  # type: ignore[no-any-return]


@intrinsic
def jvp(f: Callable[..., _T], args: Sequence[Any], tangents: Sequence[Any]) -> tuple[_T, Any]:
    """`f(*args)`, and its derivative in the direction of the tangents."""
    return _run(jvp, f, f, args, tangents)  # type: ignore[no-any-return]


@intrinsic
def with_custom_rule(f: Callable[..., Any], backward: Any, /, *args: Any) -> Any:
    return f(*args)


@intrinsic
def custom_vjp(f: Callable[..., _T], backward: Callable[..., Any]) -> Callable[..., _T]:
    """`f`, whose cotangents `backward(cotangent, result, *args)` gives: one for each argument."""
    if not callable(backward):
        raise TypeError(f"the rule must be callable, not {type(backward).__name__}")
    return _like(f, with_custom_rule, f, backward)  # type: ignore[no-any-return]


@intrinsic
def stop_gradient(x: _T) -> _T:
    """`x` itself, which derivatives take for a constant."""
    return x
