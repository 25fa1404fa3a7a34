"""The derivatives of `scipy.special`'s ufuncs, and of the gamma functions of `math`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from vitrify.transforms.gradients.rules.library_table import CALLS, rule

_BELL, _NORMAL = 2 / math.sqrt(math.pi), 1 / math.sqrt(2 * math.pi)


def _ratio(a: Any, b: Any) -> Any:
    return np.where(a == 0, 0, a / np.where(a == 0, 1, b))


def _in_beta(a: Any, b: Any, factor: Any) -> Any:
    both = special.psi(a + b)
    return {"a": factor * (special.psi(a) - both), "b": factor * (special.psi(b) - both)}


def _gamma_density(a: Any, x: Any) -> Any:
    return np.exp(special.xlogy(a - 1, x) - x - special.gammaln(a))


DERIVATIVES = {
    "expit": lambda x, y: {"x": y * (1 - y)},
    "log_expit": lambda x, y: {"x": special.expit(-x)},
    "logit": lambda x, y: {"x": 1 / (x * (1 - x))},
    "log1p": lambda x, y: {"x": 1 / (1 + x)},
    "expm1": lambda x, y: {"x": np.exp(x)},
    "gamma": lambda x, y: {"x": y * special.psi(x)},
    "gammaln": lambda x, y: {"x": special.psi(x)},
    "loggamma": lambda x, y: {"x": special.psi(x)},
    "psi": lambda x, y: {"x": special.polygamma(1, x)},
    "beta": lambda a, b, y: _in_beta(a, b, y),
    "betaln": lambda a, b, y: _in_beta(a, b, 1),
    "gammainc": lambda a, x, y: {"x": _gamma_density(a, x)},
    "gammaincc": lambda a, x, y: {"x": -_gamma_density(a, x)},
    "erf": lambda x, y: {"x": _BELL * np.exp(-x * x)},
    "erfc": lambda x, y: {"x": -_BELL * np.exp(-x * x)},
    "erfcx": lambda x, y: {"x": 2 * x * y - _BELL},
    "erfinv": lambda x, y: {"x": np.exp(y * y) / _BELL},
    "erfcinv": lambda x, y: {"x": -np.exp(y * y) / _BELL},
    "ndtr": lambda x, y: {"x": _NORMAL * np.exp(-x * x / 2)},
    "log_ndtr": lambda x, y: {"x": _NORMAL * np.exp(-x * x / 2 - y)},
    "ndtri": lambda x, y: {"x": np.exp(y * y / 2) / _NORMAL},
    "xlogy": lambda a, b, y: {"a": np.log(b), "b": _ratio(a, b)},
    "xlog1py": lambda a, b, y: {"a": np.log1p(b), "b": _ratio(a, 1 + b)},
    "entr": lambda x, y: {"x": -np.log(x) - 1},
    "rel_entr": lambda a, b, y: {"a": np.log(a / b) + 1, "b": -_ratio(a, b)},
    "kl_div": lambda a, b, y: {"a": np.log(a / b), "b": 1 - _ratio(a, b)},
    "huber": lambda d, r, y: {"d": np.maximum(np.abs(r) - d, 0), "r": np.clip(r, -d, d)},
    "j0": lambda x, y: {"x": -special.j1(x)},
    "j1": lambda x, y: {"x": (special.j0(x) - special.jv(2, x)) / 2},
    "jv": lambda v, x, y: {"x": (special.jv(v - 1, x) - special.jv(v + 1, x)) / 2},
    "i0": lambda x, y: {"x": special.i1(x)},
    "i1": lambda x, y: {"x": (special.i0(x) + special.iv(2, x)) / 2},
    "iv": lambda v, x, y: {"x": (special.iv(v - 1, x) + special.iv(v + 1, x)) / 2},
    "i0e": lambda x, y: {"x": special.i1e(x) - np.sign(x) * y},
    "k0": lambda x, y: {"x": -special.k1(x)},
    "k1": lambda x, y: {"x": -special.k0(x) - y / x},
    "kv": lambda v, x, y: {"x": -(special.kv(v - 1, x) + special.kv(v + 1, x)) / 2},
}
CALLS.update({f"scipy.special.{name}": slopes for name, slopes in DERIVATIVES.items()})


@rule("scipy.special.polygamma")
def polygamma(n: Any, x: Any, *, g: Any = None, y: Any = None) -> Any:
    return {"x": g * special.polygamma(n + 1, x)}


@rule("scipy.special.softplus")
def softplus(x: Any, *, g: Any = None, y: Any = None) -> Any:
    return {"x": g * special.expit(x)}


@rule("math.lgamma")
def lgamma(x: Any, *, g: Any = None, y: Any = None) -> Any:
    return {"x": g * special.psi(x)}


@rule("math.gamma")
def gamma(x: Any, *, g: Any = None, y: Any = None) -> Any:
    return {"x": g * y * special.psi(x)}
