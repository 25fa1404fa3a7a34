import ctypes
import gc
import operator
from concurrent.futures import ThreadPoolExecutor
from ctypes import CFUNCTYPE, c_char_p, c_double, c_int64, c_void_p
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same_calls, to_static

from vitrify.backends.native import llvm
from vitrify.backends.native.llvm import (
    F64,
    I8,
    I64,
    PTR,
    U8,
    VOID,
    Module,
    const,
    define_function,
    define_helper,
)


def call(module, name, result, *arguments, symbols=None):
    library = llvm.compile_module(module, symbols)
    return CFUNCTYPE(result, *map(type, arguments))(library[name])(*arguments)


def address(array):
    return c_void_p(array.ctypes.data)


def test_loop_with_variable_branches_and_jumps():
    module = Module()
    f = define_function(module, "total", F64, [PTR, I64])
    data, count = f.arguments
    total = f.variable(F64, 0.0)
    with f.loop(-1, start=count - 1, step=-1) as i:
        x = f.load(F64, data + i * 8)
        with f.if_(x != x, likely=False):
            f.continue_()
        with f.if_(x > 100):
            f.break_()
        then, otherwise = f.if_else(x < 0)
        with then:
            total.set(total.get() - x)
        with otherwise:
            total.set(total.get() + 2 * x)
    f.ret(total.get())
    values = np.array([7, 101, 1, np.nan, -4.0])
    assert call(module, "total", c_double, address(values), c_int64(5)) == 6


def test_while_loop_helper_and_arms_that_return():
    def next_term(g):
        (n,) = g.arguments
        then, otherwise = g.if_else(n % 2 == 0)
        with then:
            g.ret(n >> 1)
        with otherwise:
            g.ret(3 * n + 1)

    module = Module()
    f = define_function(module, "collatz", I64, [I64])
    n, steps = f.variable(I64, f.arguments[0]), f.variable(I64, on_entry=0)
    with f.while_(lambda: n.get() != 1):
        n.set(f.call(define_helper(module, "next", I64, [I64], next_term), n.get()))
        steps.set(steps.get() + 1)
    f.ret(steps.get())
    assert module.exports == ["collatz"]
    assert call(module, "collatz", c_int64, c_int64(27)) == 111


def test_a_huge_function_is_not_optimised(monkeypatch):
    def function(x):
        total = 0.0
        for i in range(len(x)):
            total += x[i] if x[i] > 1 else (x * 2).sum()
        return total, x[::-1] + total

    monkeypatch.setattr("vitrify.backends.native.llvm.function._MOST_BLOCKS_OPTIMISED", 3)
    module = Module()
    f = define_function(module, "sum", I64, [I64])
    total = f.variable(I64, 0)
    with f.loop(f.arguments[0]) as i:
        total.set(total.get() + i)
    f.ret(total.get())
    assert "optnone" in str(module) and call(module, "sum", c_int64, c_int64(5)) == 10
    assert_same_calls(to_static(function), function, [(np.arange(5.0),), (np.arange(9.0),)])


def test_identities_fold_and_types_must_agree():
    f = define_function(Module(), "f", VOID, [I64, F64])
    i, x = f.arguments
    assert (1 * i + 0) is i
    assert (i * 0 + 3).constant == 3
    assert not f.block.lines
    with pytest.raises(TypeError, match="expected i64"):
        i + x
    with pytest.raises(TypeError, match="truth value"):
        bool(i < 1)
    with pytest.raises(ValueError, match="no terminator"):
        str(f)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.sampled_from([I8, U8]), st.integers(-127, 127), st.integers(1, 7), st.booleans())
def test_folding_agrees_with_the_machine(type, a, b, negate):
    names = "add sub mul floordiv mod and_ or_ xor lt ge eq".split()
    names += [] if negate else ["lshift", "rshift"]
    b = -b if negate else b
    module = Module()
    f = define_function(module, "f", VOID, [PTR, I64, I64])
    left, right = (f.cast(argument, type) for argument in f.arguments[1:])
    for index, name in enumerate(names):
        f.store(f.cast(getattr(operator, name)(left, right), I64), f.arguments[0] + index * 8)
    f.ret()
    out = np.zeros(len(names), np.int64)
    call(module, "f", None, address(out), c_int64(a), c_int64(b))
    folded = [getattr(operator, name)(const(type, a), const(type, b)).constant for name in names]
    assert folded == out.tolist()


def test_vectors_overflow_and_memory_intrinsics():
    module = Module()
    f = define_function(module, "f", I64, [PTR, I64])
    data, n = f.arguments
    lanes = f.load(llvm.vector(I64, 4), data) * f.splat(n, 4) + 1
    f.store(f.shuffle(lanes, lanes, [3, 2, 1, 0]), data)
    f.memmove(data + 8, data, 16)
    f.memset(data, 0, 8)
    f.ret(f.cast(f.checked("mul", n, 2**62)[1], I64))
    values = np.arange(4)
    assert call(module, "f", c_int64, address(values), c_int64(10)) == 1
    assert values.tolist() == [0, 31, 21, 1]


def test_symbols_come_from_the_process_or_the_caller():
    triple = CFUNCTYPE(c_double, c_double)(lambda x: 3 * x)
    symbols = {"triple": ctypes.cast(triple, c_void_p).value}
    module = Module()
    f = define_function(module, "f", F64, [F64])
    f.ret(f.call_external("triple", F64, f.call_external("cbrt", F64, f.arguments[0])))
    g = define_function(module, "none", PTR, [])
    g.ret(module.external("_Py_NoneStruct"))
    assert call(module, "f", c_double, c_double(8), symbols=symbols) == 6
    assert call(module, "none", c_void_p, symbols=symbols) == id(None)
    with pytest.raises(RuntimeError):
        llvm.compile_module(module)


def test_text_stays_text():
    text = 'naïve "quoted" \\00 %s\n'
    module = Module()
    define_function(module, 'odd "name"', PTR, []).ret(module.string(text))
    assert call(module, 'odd "name"', c_char_p).decode() == text


def returning(number):
    module = Module()
    define_function(module, "f", I64, []).ret(number)
    return module


def test_threads_compile_at_once():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: call(returning(n), "f", c_int64), range(16))) == [*range(16)]


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux's memory map")
def test_dropping_a_library_frees_its_code():
    def executable(place):
        for line in Path("/proc/self/maps").read_text().splitlines():
            span, permissions = line.split()[:2]
            start, end = (int(bound, 16) for bound in span.split("-"))
            if start <= place < end:
                return "x" in permissions
        return False

    library = llvm.link(llvm.compile_object(returning(1)), ["f"])
    place = library["f"]
    assert executable(place)
    del library
    gc.collect()
    assert not executable(place)


def test_a_loop_does_not_inherit_the_hints_of_one_that_runs_once(capfd):
    def looks(x, k):
        count = 0
        while count < 3:
            count += 1
            if float(k) > 0 and np.max(x):
                x[0, 0] = count
        return count

    assert to_static(looks)(np.ones((2, 5)), 1) == 3
    assert capfd.readouterr().err == ""
