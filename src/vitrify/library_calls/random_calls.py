"""The rows of random draws: NumPy's two interfaces, and Python's `random`.

A module's own functions, such as `np.random.normal`, are these methods of a hidden generator.
"""

from __future__ import annotations

import random
from typing import Any

import numpy as np

from vitrify.ir import FLOAT, INT, ScalarType, type_of
from vitrify.library_calls.rows import Does
from vitrify.library_calls.table import Namespace
from vitrify.library_calls.type_rules import (
    DOUBLE,
    INDEX,
    Always,
    Rule,
    array,
    as_dtype,
    broadcast,
    is_python_number,
    need,
    rank,
    sizes,
    typed,
    typed_array,
)

_MOST_SAMPLED = 8
_SHUFFLES = Does.DRAW | Does.WRITE | Does.REORDER


def _draw(number: ScalarType) -> Rule:
    """One of Python's numbers, unless `size` or an array among the parameters asks for more."""

    def rule(stream: Any, *given: Any, size: Any = None, dtype: Any = None, **named: Any) -> Any:
        kind = number.dtype if dtype is None else as_dtype(dtype)
        if (out := named.get("out")) is not None:
            return typed_array(kind, array(out).shape)
        if size is not None:
            return typed_array(kind, sizes(size))
        parameters = [each for each in (*given, *named.values()) if each is not None]
        if shape := broadcast(*(array(each).shape for each in parameters)):
            return typed(kind, shape)
        if number is FLOAT or dtype is None:
            return number
        return type_of(dtype()) if dtype is int or dtype is bool else typed(kind, 0)

    return rule


def _vectors(dtype: Any) -> Rule:
    def rule(stream: Any, first: Any, *others: Any, size: Any = None) -> Any:
        need(dtype is DOUBLE or (not rank(first) and all(rank(each) == 1 for each in others)))
        return typed(dtype, (*(() if size is None else sizes(size)), None))

    return rule


def _choice(stream: Any, a: Any, *, size: Any = None) -> Any:
    need(size is None or sizes(size))
    if not rank(a):
        return INT if size is None else typed(INDEX, sizes(size))
    return typed(array(a).dtype, (*(() if size is None else sizes(size)), *array(a).shape[1:]))


def _permutation(stream: Any, x: Any, *, axis: Any = 0) -> Any:
    return typed(array(x).dtype, array(x).shape) if rank(x) else _arange(x)


def _arange(count: Any) -> Any:
    need(array(count).dtype.kind == "i")
    return typed(INDEX, sizes(count))


def _stream_of(name: str) -> Rule:
    return lambda *seeds, **options: getattr(np.random, name)  # NumPy loads it on demand.


_NEUTRAL = "check_valid endpoint method p replace shuffle tol"
generator = Namespace("numpy.random:Generator", neutral=_NEUTRAL)
legacy = Namespace("numpy.random:RandomState", neutral=_NEUTRAL)
for _stream in (generator, legacy):
    _stream.add(
        """| random beta chisquare exponential f gamma gumbel laplace logistic lognormal
        noncentral_chisquare noncentral_f normal pareto power rayleigh standard_cauchy
        standard_exponential standard_gamma standard_normal standard_t triangular uniform vonmises
        wald weibull""",
        _draw(FLOAT),
        Does.DRAW,
    )
    _stream.add(
        "| binomial geometric hypergeometric logseries negative_binomial poisson zipf",
        _draw(INT),
        Does.DRAW,
    )
    _stream.add("| dirichlet multivariate_normal", _vectors(DOUBLE), Does.DRAW)
    _stream.add("| multinomial", _vectors(INDEX), Does.DRAW)
    _stream.add("| choice", _choice, Does.DRAW)
    _stream.add("| permutation", _permutation, Does.DRAW)
    _stream.add("| shuffle", Always(None), _SHUFFLES)
    _stream.add("| bytes", Always(bytes), Does.DRAW)
generator.add("| integers", _draw(INT), Does.DRAW)
generator.add(
    "| permuted",
    lambda stream, x, axis=None: typed_array(array(x).dtype, array(x).shape),
    Does.DRAW,
)
generator.add("| spawn multivariate_hypergeometric", None, Does.DRAW)
legacy.add("| randint", _draw(INT), Does.DRAW)
legacy.add("| random_sample", _draw(FLOAT), Does.DRAW)
legacy.add("| rand randn", lambda stream, *n: typed(DOUBLE, sizes(n)) if n else FLOAT, Does.DRAW)
legacy.add("| seed set_state", Always(None), Does.DRAW)
legacy.add("| get_state random_integers tomaxint", None, Does.DRAW)

streams = Namespace("numpy.random")
streams.add("| seed", Always(None), Does.DRAW)
streams.add("| default_rng", _stream_of("Generator"), Does.DRAW)
for _name in ("Generator", "RandomState", "SeedSequence", "MT19937", "PCG64", "Philox", "SFC64"):
    streams.add(f"| {_name}", _stream_of(_name), Does.DRAW)


def _of_numbers(result: ScalarType, *kinds: ScalarType) -> Rule:
    def rule(stream: Any, *args: Any, **kwargs: Any) -> Any:
        for each in (*args, *kwargs.values()):
            need(is_python_number(each) and array(each).dtype in [kind.dtype for kind in kinds])
        return result

    return rule


def _sample(stream: Any, population: Any, k: Any) -> Any:
    is_range = population is range or type(population) is range
    need(is_range and type(k) is int and 0 <= k <= _MOST_SAMPLED)
    return [INT] * k


Namespace("random").add("| Random", Always(random.Random), Does.DRAW)
python = Namespace("random:Random")
python.add(
    """| random uniform gauss normalvariate expovariate triangular betavariate gammavariate
    lognormvariate paretovariate vonmisesvariate weibullvariate""",
    _of_numbers(FLOAT, INT, FLOAT),
    Does.DRAW,
)
python.add("| randint randrange", _of_numbers(INT, INT), Does.DRAW)
python.add("| sample", _sample, Does.DRAW)
python.add("| seed", Always(None), Does.DRAW)
python.add("| shuffle", None, _SHUFFLES | Does.ANYTHING)
python.add("| choice choices getrandbits randbytes", None, Does.DRAW | Does.ANYTHING)
