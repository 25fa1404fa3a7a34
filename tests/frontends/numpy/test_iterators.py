"""`flat`, `ndenumerate` and `ndindex` go in C order, and read each element when its turn comes."""

import numpy as np
import pytest
from support import to_static
from support.snippets import REJECTIONS, compare, compare_on, host_calls

BLOCK = np.arange(24.0).reshape(2, 3, 4).copy()
ARRAYS = [BLOCK, BLOCK.T, BLOCK[::-1, 1:, ::2], BLOCK[:, :0], BLOCK[1, 2, ::-1], np.array(2.0)]

LOOPS = [
    "return [v for v in x.flat]",
    "return sum(v * v for v in x.flat) + 0.0 * np.float64(len(x.flat))",
    "t = np.float64(0)\nfor v in x.flat: x += 1; t = t * 0.5 + v\nreturn t",
    "for i, v in enumerate(x.flat): x.flat[(i + 1) % x.size] += v",
    "return [a - b for a, b in zip(x.flat, x.T.flat)]",
    "f = x.flat\nfor i in range(len(f)): f[i] = f[-1 - i] + i",
    "for v in x.flat:\n    if v > 5: return v\nreturn np.float64(-1)",
    "for p in np.ndindex(x.shape): x[p] += x.sum()",
    "for p, v in np.ndenumerate(np.atleast_1d(x)): x += v / 100 + p[-1]",
]

# These need NumPy's own iterator.
OTHER_USES = [
    "f = x.flat\nfor v in f:\n    if v > 3: break\nreturn [float(v) for v in f], f.index",
    "f = x.flat; return [float(v) for v in f], [float(v) for v in f]",
    "f = x.flat; return [float(a - b) for a, b in zip(f, f)]",
    "f = x.flat; next(f); f[5]; return [float(v) for v in f]",
    "f, n = x.flat, 0\nfor _ in range(len(x)):\n    for v in f: n += 1\nreturn n",
    "f, n = x.flat, 0\nfor v in f:\n    n += 1\n    if n == 3: f[0]\nreturn n",
    "f = x.flat if x.sum() > 0 else x.T.flat\nreturn f[1]",
    "f = x.flat; f[0] = 7; return np.array(f), f.copy(), f == 7, 7 in f, list(f)",
    "x.flat[::5] = -1; return x.flat[[1, 5]], x.flat[2:4], x.flat[...]",
    "f = x.flat; return iter(f) is f, isinstance(f, np.flatiter)",
    "return [v for v in reversed(x.flat)]  # raises TypeError",
    "a, b = x[0, 0, :2].flat; return a, b",
    "del x.flat[0]  # raises TypeError",
    "try: return x.flat[1.0]\nexcept IndexError: return None",  # NumPy's releases differ.
    "return x.flat[np.uint64(2**64 - 1)]  # raises OverflowError",
    "return x.flat[2**70]  # raises OverflowError  # raises IndexError",
]


@pytest.mark.parametrize("code", LOOPS)
def test_loops_need_no_host_call(code):
    for x in ARRAYS:
        for is_open in (False, True):
            assert not host_calls(compare(code, {"x": x}, is_open))
    compare(code, {"x": BLOCK.T}, is_open=True, backend=None)


@pytest.mark.parametrize("backend", ["reference", None])
@pytest.mark.parametrize("code", ["x.flat[n]", "x.flat[n] = -1"])
def test_subscripts_count_from_either_end(code, backend):
    indices = [0, 1, 7, 23, 24, -1, -9, -24, -25, -(2**63), np.int8(3), np.uint32(5)]
    calls = [{"x": x, "n": n} for x in ARRAYS[1:] for n in indices]
    assert not host_calls(compare_on(code, calls, backend=backend))


@pytest.mark.parametrize("dtype", ["?", "u1", "i8", "f4", "c16"])
def test_values_are_converted_or_refused_as_numpy_does(dtype):
    x = np.zeros((2, 2), dtype)
    values = [True, 300, -1, 2.5, np.nan, 1e300, 1j, np.int8(-3), np.uint64(2**63), np.ones(1)]
    compare_on("x.flat[3] = v", [{"x": x.copy(), "v": v} for v in values])
    for literal in ("255", "256", "-1", "0.5", "2**64", "None"):
        compare(f"x.flat[3] = {literal}", {"x": x}, raises=REJECTIONS)


@pytest.mark.parametrize("index", [0, 99])
def test_a_read_only_array_is_the_first_complaint(index):
    compare(
        "np.broadcast_to(x, (2, 4)).flat[n] = 1  # raises ValueError",
        {"x": np.ones(4), "n": index},
        True,
        None,
    )


@pytest.mark.parametrize("code", OTHER_USES)
def test_other_uses_are_left_to_numpy(code):
    compare(code, {"x": BLOCK.T})


def test_the_iterator_can_leave():
    class Holder:
        pass

    @to_static
    def function(x, holder):
        holder.kept = x.flat
        return x.flat

    holder = Holder()
    assert list(function(BLOCK.T, holder)) == list(holder.kept) == list(BLOCK.T.flat)
