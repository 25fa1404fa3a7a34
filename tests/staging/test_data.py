"""Strings, records, times and halves are read by native code."""

from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same_calls, case, host_calls_made, to_static
from support.comparison import EXACT

TEXTS = ["a quick (brown) fox, [1] Jumps", "", "x", "naïve ß \U0001f600 \ud800 ٣İ", "((a]" * 9]
PAIRS = [(a, b) for a in TEXTS for b in TEXTS[::2]]


@case(*PAIRS, host="rarely")
def test_edit_distance(a, b):
    above = list(range(len(b) + 1))
    for i, first in enumerate(a):
        row = [i + 1]
        for j, second in enumerate(b):
            row.append(min(row[j] + 1, above[j + 1] + 1, above[j] + (first != second)))
        above = row
    return above[-1]


@case(*TEXTS, host="rarely")
def test_characters(text):
    vowels, code, last, kinds = 0, 0, "?", [0, 0, 0]
    for c in text:
        vowels += (c.lower() in "aeiou") + (c in {"(", "[", "ab"}) + (c in "bcdfghjklmnpqrst")
        code = (code * 31 + ord(c)) % 1009
        kinds[c.isalpha() + (c.isspace() or c.isdigit()) * 2] += 1
        if "a" <= c <= "z" and c > last:
            last = chr(ord(c) - 32)
    return vowels, code, last, kinds


@case(*PAIRS, host="rarely")
def test_slices(a, b):
    found, best = 0, ""
    for i in range(len(a)):
        part = a[i : i + 3]
        found += (part == b[:3]) + (part < "j") + part.startswith("(") + a[i:].endswith(b[-2:])
        if part and part[::-1] > best:
            best = part[::-1]
    return found, best, best[:1]


@case(*TEXTS, host="rarely")
def test_strings_in_lists_and_dicts(text):
    stack, closing, counts = [], {")": "(", "]": "["}, Counter()
    for i, c in enumerate(text):
        counts[text[i : i + 2]] += 1
        if c in "([":
            stack.append(c)
        elif c in closing and stack and stack[-1] == closing[c]:
            stack.pop()
    return stack, counts


@case(("abc", 1), ("abc", 3), ("", 0), ("abcd", -4), ("abc", 2**40), host=True)
def test_errors(text, at):
    found = []
    for i in range(at, at + 2):
        found.append(text[i] + chr(i))
    return found


@case(b"a long line of bytes, with, commas", b"", b"short", host=True)
def test_slices_of_bytes(data):
    start, fields = 0, []
    for i in range(len(data)):
        if data[i : i + 2] == b", ":
            fields.append(data[start:i])
            start = i + 2
    return fields


def compare(a, b):
    return [(a[:i] < b, a[i:] >= b[i:], a[i] == b, a[i] != b[-1:]) for i in range(len(a))]


COMPARE = to_static(compare)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.text("abé\U0001f600", max_size=6), st.text("abé\U0001f600", max_size=6))
def test_random_strings(a, b):
    assert_same_calls(COMPARE, compare, [(a, b)])


FIELDS = [("flag", "?"), ("x", "f8"), ("count", "i2"), ("z", "c8"), ("seen", "M8[s]")]


def particles(count, align=False):
    made = np.zeros(count, np.dtype(FIELDS, align))
    made["x"], made["count"] = np.linspace(-2, 2, count), np.arange(count)
    return made


def move(records, step):
    farthest = None
    for record in records:
        record["x"] += record["count"] / 4
        record["flag"], record[3] = abs(record["x"]) > 1, record["x"] * 1j
        record["seen"] += np.timedelta64(1, "m")
        if farthest is None or record["x"] < farthest["x"]:
            farthest = record
    for i in range(len(records)):
        records["count"][i] += step
        records["x"][i] *= records[i]["count"]
    return farthest


def test_records():
    frozen = particles(3)
    frozen.flags.writeable = False
    calls = [(each, 2) for each in (particles(9), particles(5, True), particles(9)[::-2], frozen)]
    static = to_static(move)
    assert_same_calls(static, move, [*calls, (particles(0), 1), (particles(3), 2**20)], EXACT)
    assert len(host_calls_made(static, particles(99), 1)) < 4


@case(3, 0, host=True)
def test_records_that_the_function_makes(count):
    made = np.zeros((count, 2), dtype=np.dtype(FIELDS))
    for i in range(count):
        for j, record in enumerate(made[i]):
            record["x"] = i
            made[i, j]["count"] = 2.5 + j
    return made, made["x"].sum(), made.shape


STAMPS = np.array(["2020-01-01T10:00", "NaT", "2020-01-01T10:45", "1960-03-01T00:07"], "M8[s]")


@case(STAMPS, STAMPS.astype("M8[ms]"), STAMPS.astype("M8[D]"), STAMPS[:1], host="rarely")
def test_times(stamps):
    gaps, longest, hour = [], np.timedelta64(0, "m"), np.timedelta64(1, "h")
    for i in range(1, len(stamps)):
        gap = stamps[i] - stamps[i - 1]
        longest = max(longest, abs(stamps[i] - stamps[0]) * 2 % (hour * 900))
        gaps.append((gap / hour, gap > hour, gap != gap, np.isnat(-gap)))
        stamps[i - 1] = stamps[i] + gap
    return gaps, longest, stamps[-1]


@case(STAMPS, STAMPS.astype("M8[M]"), host=True)
def test_arrays_of_times_stay_known(stamps):
    total = 0
    for gap in np.diff(np.sort(stamps[::-1]) - stamps[0]).astype("m8[h]"):
        total += gap.astype(int) % 7
    return total, str(stamps[0]), [bool(each - stamps[0]) for each in stamps]


def test_every_half():
    def widen(x):
        return x.astype(np.float32), x.T[1].astype(float) * 2

    x = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(-1, 4)
    with np.errstate(all="ignore"):
        assert_same_calls(to_static(widen), widen, [(x,), (x.T,), (x[::3],)], EXACT)


def bent(v, limit=1):
    return v * limit if v > 0 else 0


BENT = np.vectorize(bent, otypes=[np.float32])
MATRICES = [np.arange(-2.0, 4).reshape(shape) for shape in ((2, 3), (6, 1))]


@case(*MATRICES, -MATRICES[0], np.ones((0, 3)), host="rarely")
def test_vectorize(x):
    assert np.vectorize(lambda v, w: isinstance(w, np.generic) > isinstance(v, np.generic), "?")(
        x, x.sum()
    ).all()
    return BENT(x, x[:, :1]), BENT(2), np.vectorize(bent)(x), np.vectorize(lambda v: v > 1, "?")(x)


@case(*MATRICES, MATRICES[0].T, host=True)
def test_vectorize_with_effects_and_other_results(x):
    seen = []
    counted = np.vectorize(lambda v: seen.append(v) or len(seen))
    return (
        counted(x),
        seen,
        np.vectorize(lambda v: (v, -v))(x),
        np.vectorize(str)(x),
        counted.otypes,
    )


@case(*MATRICES, MATRICES[0].T, np.ones((0, 3)), host="rarely")
def test_apply_along_axis(x):
    spreads = np.apply_along_axis(lambda row, scale: (row.max() - row.min()) * scale, 1, x, scale=2)
    return spreads, np.apply_along_axis(np.cumsum, 0, x), np.apply_along_axis(np.sort, -1, x)
