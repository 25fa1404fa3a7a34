"""A scalar that decides how much work an element takes is looked at once, outside the loops."""

import re

import numpy as np
import pytest
from support.eager_runs import assert_like_eager, llvm_ir

VALUES = np.concatenate([np.linspace(-3, 3, 900), [np.inf, -np.inf, np.nan, -0.0]])


def powers(x, p):
    return x**p, (abs(x[:900]) ** p).sum(), x[::3] ** (1 / p)


def chosen(x, p):
    return np.where(p > 1, np.where(p > 2, x, abs(x) ** x), np.where(p > 1, 0, np.cbrt(x)))


@pytest.mark.parametrize("function", [powers, chosen])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_version(function, dtype):
    assert_like_eager(function, *((VALUES.astype(dtype), p) for p in (2.0, 1.0, 0.5, 2.5, np.nan)))


def test_a_square_has_a_loop_of_its_own():
    text = llvm_ir(lambda x, p: x**p, VALUES, 2.0)
    kernels = re.findall(r"^define [^\n]*@kernel\..*?^}", text, re.M | re.S)
    operations = [
        set(re.findall(r"= (f(?:mul|add|div|cmp))|@llvm\.(sqrt|fma)", k)) for k in kernels
    ]
    assert {("fmul", "")} in operations
