"""Python's ints have no limit, and stay native where only a remainder of them is kept."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same, assert_same_calls, to_static

import vitrify

BACKENDS = (None, "reference")
MASK = 2**64 - 1
WORDS = st.integers(-(2**63), 2**63 - 1)
DATA = np.arange(200, dtype=np.uint8)


def fibonacci_after_effects(x):
    x[0] += 1
    print("started")
    a, b = 0, 1
    for _ in range(x[0]):
        a, b = b, a + b
    return a


def powers_between_writes(x):
    power = 1
    for i in range(x[0]):
        x[1] += 1
        power *= 7
        print(i)
    return power


def caught(x):
    try:
        x[1] += 1
        return int(x[0]) ** 12
    except ArithmeticError:
        return -1
    finally:
        x[1] += 10


def from_a_float(x):
    x[1] += 1
    return int(10.0 ** x[0]), round(2.0 ** x[0])


def from_the_host(x):
    import math

    x[1] += 1
    return math.comb(int(x[0]), int(x[0]) // 2) + math.factorial(int(x[0]))


def in_a_generator(x):
    def products():
        product = 1
        for i in range(x[0]):
            x[1] += 1
            yield (product := product * 1000)

    return sum(products())


def shifted_and_negated(x):
    x[1] += 1
    low = -(2**62) * int(x[0] > 50) * 2
    return 1 << int(x[0]), -low, abs(low), low // -1


def unmasked(x):
    x[1] += 1
    return ((int(x[0]) * 0x9E3779B97F4A7C15) & MASK) * int(x[0]) + 2**63


@pytest.mark.filterwarnings("ignore:This runs as Python")
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "function",
    [
        *(fibonacci_after_effects, powers_between_writes, caught, from_a_float, from_the_host),
        *(in_a_generator, shifted_and_negated, unmasked),
    ],
)
def test_each_effect_is_made_once(function, backend):
    calls = [(np.array([n, 0]),) for n in (3, 100, 4, *[110] * 20, 5)]
    assert_same_calls(vitrify.to_static(function, backend=backend), function, calls)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_program_for_small_arguments_passes_large_ones_on(backend):
    def fill(x, n):
        for i in range(len(x)):
            x[i] = (i + n) * n > 7

    static = vitrify.to_static(fill, backend=backend)
    sizes = (1, 2, 3, 2**31, 2**31 + 1, 2**62, -(2**62), 4)
    assert_same_calls(static, fill, [(np.zeros(k + 3), n) for k, n in enumerate(sizes)])
    assert "takes over" not in static.explain(np.zeros(9), 5)


def test_one_graph_raises_where_no_handler_sees_it():
    with pytest.raises(vitrify.StagingError, match="outgrew") as raised:
        to_static(caught)(np.array([100, 0]))
    assert isinstance(raised.value, OverflowError) and raised.value.location.file == __file__


def fnv_32(data):
    h = 0x811C9DC5
    for byte in data:
        h = ((h ^ int(byte)) * 0x01000193 * 0xFFFFFFF1) & 0xFFFFFFFF
    return h


def fnv_64(data):
    h = 0xCBF29CE484222325
    for byte in data:
        h ^= int(byte)
        h *= 0x100000001B3
        h &= MASK
    return h


def masked_at_the_end(data):
    h = 5381
    for byte in data:
        h = (h << 5) + h + int(byte)
    return h % 2**32, (h * 214013 >> 16) & 0x7FFF


def split_mix(data):
    state, out, words = int(data[3]), np.zeros(len(data)), np.zeros(len(data), np.uint64)
    for i in range(len(data)):
        state = (state + 0x9E3779B97F4A7C15) % 2**64
        z = ((state ^ (state >> 30)) * 0xBF58476D1CE4E5B9) & MASK
        z = ((z ^ (z >> 27)) * 0x94D049BB133111EB) & MASK
        z ^= z >> 31
        out[i] = z / 2**64 + (z >> 11) * 2.0**-53 + z % (i + 1) + (z > 2**63) + (z < i)
        words[i] = z
    return out, words, state


def xor_shift(data):
    x, kept = int(data.astype(np.uint64).sum()), []
    for _ in data:
        x ^= (x << 13) & MASK
        x ^= x >> 7
        x = (x ^ (x << 17)) & MASK
        kept.append(x)
    return kept


def rolling(data):
    h, prime = 0, 2**61 - 1
    for byte in data:
        h = (h * 1_000_000_007_000_003 + int(byte)) % prime
    return h, h * h * h % (prime - int(data[2])), -h * h % -prime


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "function", [fnv_32, fnv_64, masked_at_the_end, split_mix, xor_shift, rolling]
)
def test_remainders_stay_native(function, backend):
    static = to_static(function, backend=backend)
    assert_same_calls(static, function, [(DATA,), (DATA[::-1][:90].copy(),), (DATA[:4],)])
    assert "0 host calls" in static.explain(DATA)


def test_a_generator_keeps_its_state_of_64_bits():
    class Generator:
        state = 1

        def draw(self, out):
            for i in range(len(out)):
                self.state = (self.state * 6364136223846793005 + 1442695040888963407) & MASK
                out[i] = self.state >> 33

    eager, compiled, static = Generator(), Generator(), vitrify.to_static(Generator.draw)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        for _ in range(30):
            want, got = np.zeros(50), np.zeros(50)
            eager.draw(want), static(compiled, got)
            assert_same((got, compiled.state), (want, eager.state))
    assert static._dispatcher.handovers == 0 and "native loop" in static.explain(compiled, got)


def test_a_natural_that_is_used_whole_is_left_to_python():
    def whole(x):
        h = (int(x[0]) * 0x9E3779B97F4A7C15) & MASK
        return np.array([h >> 8, 1]), np.array([h]), h + 1, -h, np.float32(h), x * (h % 3)

    assert_same_calls(to_static(whole), whole, [(np.array([n]),) for n in range(4)])


def modular_and_quotient(a, b, m):
    return a * b % m, a / m


def product_modulo(x):
    return modular_and_quotient(int(x[0]), int(x[1]), int(x[2]))


PRODUCT_MODULO = to_static(product_modulo)


@settings(max_examples=500)
@given(WORDS, WORDS, WORDS.filter(bool))
def test_products_and_quotients_are_exact(a, b, m):
    assert PRODUCT_MODULO(np.array([a, b, m])) == modular_and_quotient(a, b, m)


def test_they_are_saved(tmp_path):
    x = np.array([2**62 + 1, 2**61 + 3, 2**60 - 93])
    PRODUCT_MODULO.program(x).save(path := tmp_path / "p.vit")
    loaded = vitrify.load(path)
    assert loaded(x) == product_modulo(x)
