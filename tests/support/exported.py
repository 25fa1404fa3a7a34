"""Compares an exported model with the eager run, through the one comparison.

A model has no views or exception types, and one type for each value.
"""

import numpy as np

from support.comparison import Difference, as_array, first_difference, parts_of


def difference_of_outputs(outputs, result, rounding, *, merged=False):
    """How a model's flat outputs differ from eager's result, or None.

    With `merged`, a number may have a wider type, which another path gives it. Its value is kept.
    """
    first = None
    for triples in _readings(list(outputs), [("", result)]):
        given = {path: got for path, got, _ in triples}
        wanted = {path: _as_output(want, got, merged) for path, got, want in triples}
        found = first_difference(given, wanted, rounding, memory=False)
        if found is None:
            return None
        first = first or found
    return first or Difference("length", f"the outputs {outputs} are not eager's {result}")


def _readings(outputs, wanted):
    """Each way to pair outputs with parts of the result: a list is one output, or several."""
    if not wanted:
        yield from [] if outputs else [[]]
        return
    (path, part), *rest = wanted
    items = () if part is None or isinstance(part, str) else parts_of(part)
    if outputs and (items is None or isinstance(part, list)) and _may_hold(outputs[0], part):
        yield from ([(path, outputs[0], part), *later] for later in _readings(outputs[1:], rest))
    if items is not None:
        yield from _readings(outputs, [*((path + step, items[step]) for step in items), *rest])


def _is_number(value):
    return isinstance(value, int | float | complex | np.generic)


def _may_hold(output, part):
    if isinstance(part, list):
        return isinstance(output, list) or (output.ndim == 1 and all(map(_is_number, part)))
    return not isinstance(output, list)


def _as_output(want, got, merged):
    if isinstance(got, list):
        others = got if len(got) == len(want) else [np.zeros(())] * len(want)
        return [_as_output(*pair, merged) for pair in zip(want, others)]
    if isinstance(want, list):
        items = [_as_output(item, got, merged) for item in want]
        return np.array(items, None if items else got.dtype)
    if merged and _is_number(want) and np.result_type(want, got.dtype) == got.dtype:
        return _widened(want, got.dtype)
    return as_array(want)


def _widened(number, dtype):
    """The number in that dtype, or in its own if that would change it."""
    with np.errstate(all="ignore"):
        own = np.asarray(number)
        wide = own.astype(dtype)
    return wide if wide.item() == own.item() or number != number else own
