"""Elementwise ops. Where a function has a kink, the formula gives PyTorch's gradient there."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from vitrify.ir import DType, Value
from vitrify.ops.rules import numeric
from vitrify.transforms.fusion.rules.site import Autograd, Site, rule
from vitrify.transforms.fusion.tensors import DTYPES, Tensor, require
from vitrify.transforms.terms import Term

_BOOL = np.dtype(np.bool_)
_NUMBERS, _FLOATS, _BITS = "iuf", "f", "biu"


def _formula(
    names: str, kinds: str, formula: Callable[..., Term], autograd: Autograd = Autograd.SAVES
) -> None:
    """It computes in the result's dtype, which must be of one of these kinds."""

    def lower(s: Site, *operands: Any) -> Tensor:
        require(s.dtype.kind in kinds)
        return s.like(formula(*map(s.term, operands)), *operands)

    rule(names, autograd)(lower)


def _ufunc(name: str) -> Callable[..., Term]:
    return lambda first, *others: getattr(first, name)(*others)


def _known(term: Term) -> Any:
    return getattr(term.value, "value", None)


def _scaled(term: Term, alpha: Term) -> Any:
    return term if _known(alpha) == 1 else term * alpha


def _root(x: Term) -> Any:
    return 1 / x.sqrt()


def _softplus(x: Term, beta: Term, threshold: Term) -> Any:
    is_linear = (x * beta).greater(threshold)
    return is_linear.where(x, is_linear.where(0, x * beta).exp().log1p() / beta)


def _elu(x: Term, alpha: Term, scale: Term, input_scale: Term) -> Term:
    is_low = x.less_equal(0)
    return is_low.where((x.only(is_low) * input_scale).expm1() * (alpha * scale), x * scale)


def _hardtanh(x: Term, low: Term, high: Term) -> Term:
    require(_known(low) is not None and _known(high) is not None and _known(low) <= _known(high))
    return x.less_equal(low).where(low, x.greater_equal(high).where(high, x))


def _lerp(start: Term, end: Term, weight: Term) -> Term:
    gap = end - start
    return weight.absolute().less(0.5).where(start + weight * gap, end - gap * (1 - weight))


def _log_sigmoid(x: Term) -> Any:
    is_low = x.less(0)
    return x.only(is_low) - is_low.where(x, -x).exp().log1p()


for _name in "exp exp2 expm1 log log2 log10 log1p sqrt sin cos tan sinh cosh tanh erf erfc".split():  # noqa: SIM905
    _formula(_name, _FLOATS, _ufunc(_name))
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2"):
    _formula(f"a{_name}", _FLOATS, _ufunc(f"arc{_name}"))
for _name in ("floor", "ceil", "trunc"):
    _formula(_name, _FLOATS, _ufunc(_name), Autograd.LINEAR)
for _name in ("and", "or", "xor"):
    _formula(f"bitwise_{_name}.Tensor bitwise_{_name}.Scalar", _BITS, _ufunc(f"bitwise_{_name}"))
    _formula(f"logical_{_name}", "b", _ufunc(f"logical_{_name}"))
_formula("bitwise_not", _BITS, _ufunc("invert"))
_formula("logical_not", "b", _ufunc("logical_not"))
_formula("round", _FLOATS, _ufunc("rint"), Autograd.LINEAR)
_formula("hypot", _FLOATS, _ufunc("hypot"), Autograd.OTHER)
_formula("logaddexp", _FLOATS, _ufunc("logaddexp"))
_formula("abs", _NUMBERS, _ufunc("absolute"))
_formula("maximum", _NUMBERS, _ufunc("maximum"))
_formula("minimum", _NUMBERS, _ufunc("minimum"))
_formula("neg", _NUMBERS, _ufunc("negative"), Autograd.LINEAR)
_formula("sign", _NUMBERS, lambda x: x.equal(x).where(x.sign(), 0), Autograd.LINEAR)
_formula("add.Tensor add.Scalar", _NUMBERS, lambda a, b, k: a + _scaled(b, k), Autograd.LINEAR)
_formula("sub.Tensor sub.Scalar", _NUMBERS, lambda a, b, k: a - _scaled(b, k), Autograd.LINEAR)
_formula("rsub.Tensor rsub.Scalar", _NUMBERS, lambda a, b, k: b - _scaled(a, k), Autograd.LINEAR)
_formula("mul.Tensor mul.Scalar", "biuf", _ufunc("multiply"))
_formula("div.Tensor div.Scalar", _FLOATS, _ufunc("divide"))
_formula("addcmul", _FLOATS, lambda x, a, b, k: x + _scaled(a, k) * b)
_formula("addcdiv", _FLOATS, lambda x, a, b, k: x + _scaled(a, k) / b)
_formula("lerp.Scalar lerp.Tensor", _FLOATS, _lerp)
_formula("reciprocal", _FLOATS, lambda x: 1 / x)
_formula("rsqrt", _FLOATS, _root)
_formula("relu", _NUMBERS, lambda x: x.less_equal(0).where(0, x))
_formula("leaky_relu", _FLOATS, lambda x, slope: x.greater(0).where(x, x * slope))
_formula("_prelu_kernel", _FLOATS, lambda x, slope: x.greater(0).where(x, x * slope))
_formula("threshold", _FLOATS, lambda x, bound, value: x.less_equal(bound).where(value, x))
_formula("hardtanh", _FLOATS, _hardtanh)
_formula("softplus", _FLOATS, _softplus)
_formula("elu", _FLOATS, _elu)
_formula("log_sigmoid", _FLOATS, _log_sigmoid)
_formula("mish", _FLOATS, lambda x: x * x.exp().log1p().tanh())
_formula("pow.Tensor_Tensor pow.Scalar", _FLOATS, _ufunc("power"), Autograd.OTHER)

_POWERS: dict[float, Callable[[Term], Term]] = {
    2: lambda x: x.square(),
    3: lambda x: x * x * x,
    0.5: lambda x: x.sqrt(),
    -0.5: _root,
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / (x * x),
}


@rule("pow.Tensor_Scalar")
def _power(s: Site, x: Tensor, exponent: Any) -> Tensor:
    require(s.dtype.kind == "f" or (s.dtype.kind != "b" and exponent in (2, 3)))
    if exponent in _POWERS:
        return s.like(_POWERS[exponent](s.term(x)), x)
    if isinstance(exponent, Value):  # At these, PyTorch takes a root, which differs at -inf.
        s.check(s.term(exponent).absolute().not_equal(0.5).value)
    return s.like(s.term(x) ** s.term(exponent), x)


def _logistic(s: Site, x: Term) -> Term:
    return s.with_slope(x, lambda x: 1 / (1 + (-x).exp()), lambda y: y * (1 - y))


@rule("sigmoid")
def _sigmoid(s: Site, x: Tensor) -> Tensor:
    return s.like(_logistic(s, s.term(x)), x)


@rule("silu")
def _silu(s: Site, x: Tensor) -> Tensor:
    require(x.dtype.kind == "f")
    return s.like((term := s.term(x)) * _logistic(s, term), x)


@rule("gelu")
def _gelu(s: Site, x: Tensor, approximate: str) -> Tensor:
    require(x.dtype.kind == "f" and approximate in ("none", "tanh"))
    a = s.term(x)
    if approximate == "none":
        return s.like(a * 0.5 * (1 + (a * math.sqrt(0.5)).erf()), x)
    return s.like(a * 0.5 * (1 + (math.sqrt(2 / math.pi) * (a + 0.044715 * (a * a * a))).tanh()), x)


def _division(name: str, s: Site, a: Any, b: Any) -> Tensor:
    require(s.dtype.kind != "b")
    divisor = s.term(b)
    if s.dtype.kind != "f":
        s.check(divisor.not_equal(0).value)
    return s.like(getattr(s.term(a), name)(divisor), a, b)


for _name, _ops in [
    ("floor_divide", "floor_divide floor_divide.Scalar"),
    ("remainder", "remainder.Tensor remainder.Scalar remainder.Scalar_Tensor"),
    ("fmod", "fmod.Tensor fmod.Scalar"),
]:
    rule(_ops, Autograd.OTHER)(functools.partial(_division, _name))


@rule("div.Tensor_mode div.Scalar_mode", Autograd.OTHER)
def _rounded_division(s: Site, a: Any, b: Any, mode: str | None) -> Tensor:
    require(mode == "floor")
    return _division("floor_divide", s, a, b)


@functools.cache
def _clamp_stops_gradient_at_bound() -> bool:
    """It does in newer releases. A new thread has none of the caller's modes and hooks."""

    def gradient() -> Any:
        x = torch.zeros((), dtype=torch.float64, device="cpu", requires_grad=True)
        return torch.autograd.grad(x.clamp(0, 1), x)[0].item()

    with ThreadPoolExecutor(1) as pool:
        return not pool.submit(gradient).result()


@rule("clamp clamp.Tensor")
def _clamp(s: Site, x: Tensor, low: Any = None, high: Any = None) -> Tensor:
    require(s.dtype.kind != "b" and (low is not None or high is not None))
    term = s.term(x)
    for given, beyond, extreme in ((low, "less", "maximum"), (high, "greater", "minimum")):
        if given is None:
            continue
        bound = s.term(given)
        if isinstance(given, Tensor):
            require(not s.is_active)
            term = getattr(term, extreme)(bound)
        else:
            s.check(bound.equal(bound).value)
            beyond += "_equal" * (s.is_active and _clamp_stops_gradient_at_bound())
            term = getattr(term, beyond)(bound).where(bound, term)
    return s.like(term, x, low, high)


rule("clamp_min clamp_min.Tensor")(_clamp)
rule("clamp_max clamp_max.Tensor")(lambda s, x, high: _clamp(s, x, None, high))


@rule("where.self")
def _where(s: Site, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    require(condition.dtype == _BOOL)
    return s.like(s.term(condition, _BOOL).where(s.term(a), s.term(b)), condition, a, b)


@rule("masked_fill.Scalar")
def _masked_fill(s: Site, x: Tensor, mask: Tensor, value: Any) -> Tensor:
    require(mask.dtype == _BOOL)
    return s.dense(s.term(mask, _BOOL).where(s.term(value), s.term(x)), x, mask)


def _stand_in(operand: Any) -> Any:
    if isinstance(operand, Tensor):
        dtype = getattr(torch, operand.dtype.name)
        return torch.empty((1,) * bool(operand.rank), dtype=dtype, device="meta")
    return numeric(operand).dtype.type(1).item() if isinstance(operand, Value) else operand


def _promoted(a: Any, b: Any) -> DType:
    dtype = torch.result_type(_stand_in(a), _stand_in(b))
    require(dtype in DTYPES)
    return DTYPES[dtype]


def _compare(name: str, s: Site, a: Any, b: Any) -> Tensor:
    dtype = _promoted(a, b)
    return s.like(getattr(s.term(a, dtype), name)(s.term(b, dtype)), a, b)


for _name, _op in {
    **{"equal": "eq", "less": "lt", "greater": "gt"},
    **{"not_equal": "ne", "less_equal": "le", "greater_equal": "ge"},
}.items():
    rule(f"{_op}.Tensor {_op}.Scalar")(functools.partial(_compare, _name))


def _classify(name: str, s: Site, x: Tensor) -> Tensor:
    require(x.dtype.kind == "f")
    return s.like(getattr(s.term(x, x.dtype), name)(), x)


for _name in ("isnan", "isinf", "isfinite"):
    rule(_name)(functools.partial(_classify, _name))
