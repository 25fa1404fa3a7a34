"""Branches, loops and jumps on array values."""

import itertools

import numpy as np
from support import MIXED, NEGATIVE, POSITIVE, case, rand


@case()
def test_long_elif_chain(x):
    s = x.sum()
    if s < -6:
        y = x + 1
    elif s < -3:
        y = x + 2
    elif s < -1:
        y = x + 3
    elif s < 0:
        y = x + 4
    elif s < 1:
        y = x + 5
    elif s < 6.5:
        y = x + 6
    else:
        y = x + 7
    return y


@case()
def test_returns_of_unlike_kinds(x):
    if x[0] < 0:
        return None
    if x[1] < 0:
        return "mixed", 1
    if x[2] > 1:
        return x.astype(np.float32)
    return [x, {"k": x[0]}]


@case(loops=1)
def test_break_continue_and_else(x):
    total = 0.0
    for i, value in enumerate(x):
        if value < -1:
            continue
        if value > 3.5:
            break
        total += value
    else:
        i = -1
    return total + 0 * x[0], i


@case(loops=1)
def test_while_else(x):
    i = 0
    while i < len(x):
        if x[i] < 0:
            break
        i += 1
    else:
        return -1
    return i


@case()
def test_while_on_a_plain_name(x):
    again = x[0] > 0
    while again:
        x = x - 1
        again = x[0] > 0
    return x


@case(loops=2)
def test_break_in_an_inner_else_leaves_the_outer_loop(x):
    count = 0
    for a in x:
        for b in x:
            if b > a:
                break
        else:
            break
        count += 1
    return count


@case()
def test_number_is_not_widened_for_a_path_that_jumped(x):
    total = x[0]
    for value in x:
        step = 1
        if value < 0:
            step = 0.5
            continue
        total = total + x[step]
    return total, step * 1.0


@case()
def test_number_is_not_widened_for_a_path_that_returned(x):
    k = 2
    if x[0] < 0:
        k = 0.5
        return x[0] * k
    return x[k]


@case(loops=0)
def test_staged_break_from_a_python_loop(x):
    for scale, name in [(1.0, "a"), (2.0, "b"), (4.0, "c")]:
        x = x * scale
        if x.max() > 3:
            break
    return x, name


@case(np.zeros(0), POSITIVE)
def test_loop_variable_of_an_empty_loop_is_unbound(x):
    for value in x:
        pass
    return value


@case()
def test_deleted_on_one_path(x):
    y = x * 2
    if x[0] < 0:
        del y
    return y


@case((rand(3), 2), (rand(3), -1), (rand(3), 0), (rand(7), 3))
def test_range_with_an_open_step(x, step):
    return [i for i in range(1, len(x), step)], len(range(5, -3, step))


@case(rand(2), loops=11)
def test_loops_nested_deeper_than_python_allows_blocks(x):
    n = 0
    for a in range(2):
        for b in range(2):
            for c in range(1):
                for d in range(1):
                    for e in range(1):
                        for f in range(1):
                            for g in range(1):
                                for h in range(1):
                                    for i in range(1):
                                        for j in range(2):
                                            for k in range(2):
                                                if x[k] > 0:
                                                    continue
                                                n += a + b + j
    return n


@case(rand(7, 3), np.zeros((0, 3)), rand(2, 3))
def test_accumulator_changes_rank(rows):
    total = 0.0
    for row in rows:
        total = total + row
    return total


@case(np.array([3, 200], np.uint8), np.array([1, 2], np.uint8))
def test_int_that_does_not_fit_the_other_path(x):
    found = -1
    for value in x:
        if value > 100:
            found = value
    return found


@case()
def test_function_chosen_by_data(x):
    activation = np.tanh if x[0] > 0 else (lambda v: v * x[1])
    return activation(x)


@case((MIXED, np.array(0)), (MIXED, np.array(2)), (MIXED, np.array(-2)), (MIXED, np.array(3)))
def test_list_of_functions_indexed_by_data(x, which):
    return [np.sin, np.cos, lambda v: v + 1][which](x)


@case(loops=1)
def test_dict_rebuilt_in_a_loop(x):
    state = first = {"mean": x[0], "count": 1}
    for value in x[1:]:
        count = state["count"] + 1
        state = {"mean": state["mean"] + (value - state["mean"]) / count, "count": count}
    state["count"] += 100
    return state, first


@case()
def test_two_names_for_one_list_made_in_a_branch(x):
    if x[0] > 0:
        a = b = [x[0]]
    else:
        a, b = [x[1]], [x[2]]
    a[0] = x[3]
    return a, b, a is b


@case()
def test_list_chosen_by_a_branch_is_still_that_list(x):
    a, b = [x[0]], [x[1]]
    chosen = a if x[0] > 0 else b
    chosen[0] = x[3]
    return a, b


@case()
def test_python_while_over_a_stack(x):
    stack, total = [("a", [("b", []), ("c", [("d", [])])])], x
    while stack:
        name, children = stack.pop()
        total = total * 2 + len(name)
        stack.extend(children)
    return total


@case()
def test_while_that_builds_a_shape(x):
    shape = x.shape
    while len(shape) < 4:
        shape = (1, *shape)
    return x.reshape(shape)


@case(rand(2, 3, 4), rand(5, 2, 2))
def test_counter_is_needed_as_an_axis(x):
    for axis in range(x.ndim):
        x = x - x.mean(axis=axis, keepdims=True)
    return x


@case(loops=1)
def test_counter_indexes_a_table(x):
    weights = (0.5, 1.5, 2.5)
    total = x[0]
    for i in range(5000):
        total += weights[i % 3]
    return total


@case(POSITIVE, POSITIVE * 50, loops=1)
def test_endless_counter_with_a_break(x):
    for step in itertools.count(1):
        x = x / 2
        if x.max() < 0.1:
            break
    return step


@case(rand(3, 4), rand(5, 2), loops=2)
def test_product_of_ranges_is_nested_loops(x):
    total = x[0, 0]
    for i, j in itertools.product(range(x.shape[0]), range(x.shape[1])):
        total += x[i, j] * (i - j)
    return total


@case((MIXED, 3), (MIXED, 5), (MIXED, 2), (MIXED, 7))
def test_recursion_on_an_int_that_changes(x, n):
    def power(k):
        return np.ones_like(x) if k == 0 else x * power(k - 1)

    return power(n)


@case(POSITIVE, NEGATIVE, MIXED)
def test_match_on_staged_values(x):
    match int(x[1]), bool(x[0] > 0):
        case 0, True:
            return x
        case (-2, _) | (-1, False):
            return -x
        case k, flag:
            return x * k + flag


@case(MIXED, -MIXED)
def test_a_comprehension_reads_a_variable_that_may_be_unbound(x):
    if x[0] > 0:
        scale = 2
    return [scale * i for i in range(3)]
