"""Dicts and sets whose keys data decides, and lists of lists that grow, run without Python."""

import heapq
from collections import Counter, defaultdict, namedtuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import BACKENDS, assert_same_calls, case, host_calls_made, to_static
from support.cases import needs_machine_code

import vitrify

RNG = np.random.default_rng(0)
TOKENS = [RNG.integers(-3, high, size) for high, size in ((9, 200), (900, 700), (3, 0), (3, 1))]
REALS = [np.array([0.5, -0.0, 0.0, 2.0, np.inf, 0.5]), RNG.integers(0, 9, 99) / 4]
Point = namedtuple("Point", "x y")


@case(*TOKENS)
def test_counting(x):
    counts, firsts, totals = {}, {}, defaultdict(float)
    for i, v in enumerate(x):
        counts[v] = counts.get(v, 0) + 1
        firsts.setdefault((v % 3, int(v) // 3), i)
        totals[Point(v % 2, v > 0)] += v / 2
    return counts, firsts, totals, len(counts), bool(firsts), 4 in counts, (0, 1) in firsts


@case(*TOKENS, host="rarely")
def test_views_and_iteration(x):
    squares = {v: v * v for v in x}
    total = 0
    for key, value in squares.items():
        squares[key] = value + total
        total += key
    best = max(squares, key=squares.get, default=None)
    return list(squares), [*squares.values()], sum(squares.keys()), best, dict(squares), total


@case(*TOKENS, host=True)
def test_sorting_entries(x):
    counts = Counter(x)
    counts.update(v + 1 for v in x)
    counts.update({0: 5})
    del counts[1000]
    ranked = sorted(counts.items(), key=lambda entry: -entry[1])
    return counts, counts[-77], counts.most_common(3), counts.total(), ranked, sorted(set(x))


@case(*REALS)
def test_equal_keys_of_other_types_are_one_key(x):
    found = {2: 0, True: 1}
    for i, v in enumerate(x):
        found[v if i % 2 else np.float32(v)] = i
    return found, found[1.0], np.uint8(2) in found


@case(*TOKENS, host="rarely")
def test_a_window_removes_keys(x):
    window, sizes = {}, []
    for i, v in enumerate(x):
        window[v] = window.get(v, 0) + 1
        if i >= 5:
            window[x[i - 5]] -= 1
            if not window[x[i - 5]]:
                del window[x[i - 5]]
        sizes.append(len(window))
    return window, sizes, [key for key in window], window.pop(3, None)


@case(*TOKENS[1:], host="rarely")
def test_popitem_and_clear(x):
    entries, taken = {}, []
    for i, v in enumerate(x):
        entries[v] = i
        if i % 7 == 6:
            taken.append(entries.popitem())
        if i % 50 == 49:
            entries.clear()
    return entries, taken, len(x) or entries.popitem()


@case(*TOKENS, host=True)
def test_errors(x):
    entries = {v: 1 for v in x}
    try:
        return entries[5000]
    except KeyError as error:
        if len(x) > 500:
            return error.args
    for key in entries:
        entries[key + 1000] = 2
    del entries[5000]


@case(*TOKENS)
def test_sets(x):
    seen, other = set(), {-1, 5, 7}
    repeats = 0
    for v in x:
        repeats += v in seen
        seen.add(v)
        other.discard(v)
        other.update([v + 1, v + 2])
    return repeats, seen, len(other), min(other), 6 not in other


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_set_that_python_sees_has_its_order(backend):
    def function(x):
        added, changed = set(), {8, 16, 24}
        for v in x:
            added.add(int(v) * 8)
            changed.add(int(v) * 8)
            changed.discard(int(v) * 4)
        return added, changed, [v for v in {int(v) * 16 for v in x}]

    static = to_static(function, backend=backend)
    for x in TOKENS:
        assert list(map(list, static(x))) == list(map(list, function(x)))


@case(*TOKENS, host="rarely")
def test_groups(x):
    groups, pairs = defaultdict(list), {}
    for i, v in enumerate(x):
        groups[v % 5].append(i)
        pairs.setdefault(v % 3, []).append((i, v / 2))
    return groups, pairs, [sum(group) for group in groups.values()]


@case(*TOKENS[:2], host="rarely")
def test_shortest_paths_over_adjacency_lists(x):
    count = len(x) // 8
    neighbours = [[] for _ in range(count)]
    for i in range(0, len(x) - 1, 2):
        neighbours[x[i] % count].append((x[i + 1] % count, i * 0.5))
    best, frontier = {0: 0.0}, [(0.0, 0)]
    while frontier:
        cost, node = heapq.heappop(frontier)
        for other, step in neighbours[node]:
            if other not in best or cost + step < best[other]:
                best[other] = cost + step
                heapq.heappush(frontier, (cost + step, other))
    return best, neighbours


@case(*TOKENS)
def test_rows_keep_their_identity(x):
    shared = []
    rows = [shared] * 2 + [[0] for _ in range(len(x) % 5 + 1)]
    for v in x:
        rows[v % len(rows)].append(v)
        if v == 0:
            rows[-1] = rows.pop(0)
            rows.append([1.5])
    return rows


@case(*TOKENS, host="rarely")
def test_a_memo_of_tuples_and_arrays(x):
    memo, total = {}, np.zeros(2)
    for v in x:
        if v not in memo:
            memo[v] = (np.full(2, v / 2), v + 1)
        total += memo[v][0] * memo[v][1]
    return total


@needs_machine_code
def test_a_key_that_is_nan_is_left_to_python():
    def function(x):
        return len({v: 0 for v in x})

    x = np.array([np.nan, 1.0, np.nan] * 20)
    with pytest.warns(Warning, match="NaN"):
        assert vitrify.to_static(function)(x) == function(x) == 41


def replay(steps, keys):
    entries, members, log = {}, set(), []
    for i in range(len(steps)):
        key = (keys[i] % 7, keys[i] // 7)
        if steps[i] < 2:
            entries[key] = i
            members.add(key)
        elif steps[i] < 4:
            log.append(entries.pop(key, -1))
            members.discard(key)
        elif entries:
            log.append(entries.popitem()[1])
        log.append(len(members) + (key in members))
    return entries, log


REPLAY = to_static(replay)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.integers(0, 2000), st.integers(1, 500), st.integers(0, 99))
def test_random_histories(count, distinct, seed):
    rng = np.random.default_rng(seed)
    assert_same_calls(
        REPLAY, replay, [(rng.integers(0, 5, count), rng.integers(0, distinct, count))]
    )


def test_no_python_runs():
    assert not host_calls_made(REPLAY, TOKENS[0] % 5, TOKENS[0])


WEIGHTS, LETTERS = {(i, i % 3): i / 2 for i in range(50)}, {"a": 1, "b": 2.5, "": 0}


def look_up(x, ranks, wanted):
    total = 0
    for v in x:
        total += WEIGHTS.get((v, v % 3), 0) + (v in wanted) + LETTERS.get(chr(97 + abs(v) % 3), -1)
        total += ranks[v] if v in ranks else len(ranks)
    return total, [key - rank for key, rank in ranks.items()]


def test_dicts_and_sets_from_outside():
    ranks = [{i: i * i for i in range(count)} for count in (40, 70)]
    calls = [(TOKENS[0], each, {1, 5, 8}) for each in (*ranks, {}, {1: 0.5, 2.0: 3}, {1: 2**70})]
    static = to_static(look_up)
    assert not host_calls_made(static, *calls[0])
    assert_same_calls(
        vitrify.to_static(look_up), look_up, [*calls, (TOKENS[1], ranks[0], {0.0, 7})]
    )


@case((TOKENS[0], {i: 1 for i in range(-3, 50)}), host=True)
def test_a_given_dict_that_is_written_stays_pythons(x, counts):
    total = 0
    for v in x:
        total += counts[v]
        counts[4] += 1
    return total


def sorts(x, ties):
    pairs, total = [(v, int(t)) for v, t in zip(x, ties)], []
    for i in range(len(x) - 3):
        total.append(sorted([x[i], x[i + 1], x[i + 2]], reverse=True)[1])
    by_tie = sorted(pairs, key=lambda pair: pair[1], reverse=True)
    pairs.sort()
    return pairs, by_tie, total, sorted(ties)


SORTS = to_static(sorts)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([0.0, -0.0, 1.0, 2.5, -3.0, np.inf]), max_size=70), st.booleans())
def test_sorts_are_stable_and_leave_nan_to_python(items, has_nan):
    x = np.array(items + [np.nan] * has_nan + items[:3])
    assert_same_calls(SORTS, sorts, [(x, np.arange(len(x)) % 3)])


def test_sorts_of_numbers_need_no_python():
    assert not host_calls_made(to_static(sorts), np.arange(50.0)[::-1], np.arange(50) % 3)
