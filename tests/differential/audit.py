"""Watches an eager run, to learn which of the promise's allowed differences it leaves room for.

    y = a * b + c   ->   y = _see(_see(_see(a) * _see(b)) + _see(c))

While every float is small and lies on a coarse grid, sums and products are exact in any order,
fused or not. Such a run has no rounding to differ in, and other runs must match it exactly.
In any other run, the floats may differ in their last digits, and nothing else may differ.
"""

import ast
import contextlib
import io
import warnings
from dataclasses import dataclass

import numpy as np

MOST_STEPS = 5_000
MOST_ELEMENTS = 5_000_000  # summed over all the values seen
LONGEST_INT = 1_000  # bits
GRIDS = {4: (2.0**4, 2.0**14), 8: (2.0**10, 2.0**30)}  # by item size: points in a unit, limit


class TooCostly(BaseException):
    """Not an `Exception`, so that the program's own handlers let it pass."""


@dataclass
class Audit:
    epsilon: float = 0.0  # that of the coarsest float that left the grid, and so may round
    largest: float = 0.0  # of the finite floats
    is_undefined: bool = False  # it makes a conversion that C leaves open, such as NaN to int
    outgrows_int64: bool = False
    steps: int = 0
    elements: int = 0

    @property
    def is_too_costly(self):
        return self.steps > MOST_STEPS or self.elements > MOST_ELEMENTS

    @property
    def reason_to_skip(self):
        if self.is_too_costly:
            return "too costly"
        return "an undefined conversion" if self.is_undefined else None

    def see(self, value):
        self.steps += 1
        if type(value) is int:
            self.outgrows_int64 |= not -(2**63) <= value < 2**63
            self.steps += MOST_STEPS * (value.bit_length() > LONGEST_INT)
        elif isinstance(value, np.ndarray | np.inexact | float | complex):
            array = np.asarray(value)
            self.elements += array.size
            if array.dtype.kind in "fc" and not self.is_too_costly:
                sizes = abs(array[np.isfinite(array)])
                self.largest = max(self.largest, float(sizes.max(initial=0)))
                if not _is_on_grid(array):
                    self.epsilon = max(self.epsilon, float(np.finfo(array.dtype).eps))
        if self.is_too_costly:
            raise TooCostly
        return value


def _is_on_grid(array):
    if array.dtype.kind == "c":
        return np.isfinite(array).all() and _is_on_grid(array.real) and _is_on_grid(array.imag)
    if array.itemsize not in GRIDS:
        return False
    points, limit = GRIDS[array.itemsize]
    scaled = array * points
    on_grid = (abs(array) < limit) & (np.rint(scaled) == scaled)
    return on_grid.all() or (on_grid | ~np.isfinite(array)).all()


class _Watcher(ast.NodeTransformer):
    def _watched(self, node):
        self.generic_visit(node)
        if not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            return node
        return ast.Call(ast.Name("_see", ast.Load()), [node], [])

    visit_BinOp = visit_Call = visit_Constant = visit_Name = visit_Subscript = _watched

    def visit_MatchValue(self, node):
        return node

    def visit_Dict(self, node):
        """What is under the key "rounded" is compared with a tolerance, so it may round."""
        for position, key in enumerate(node.keys):
            if getattr(key, "value", None) != "rounded":
                node.values[position] = self.visit(node.values[position])
        return node


def audit(source):
    """An `Audit` for each of the program's calls."""
    tree = ast.parse(source)
    for statement in tree.body:
        if isinstance(statement, ast.FunctionDef):
            _Watcher().visit(statement)
    namespace = {"_see": Audit().see}
    exec(compile(ast.fix_missing_locations(tree), "<audit>", "exec"), namespace)
    return [_audit_call(namespace, make_arguments) for make_arguments in namespace["CALLS"]]


def _audit_call(namespace, make_arguments):
    found = Audit()
    namespace["_see"] = found.see
    namespace.get("reset", lambda: None)()
    arguments = make_arguments()
    with (
        warnings.catch_warnings(record=True, action="always") as issued,
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.suppress(Exception, TooCostly),
    ):
        try:
            namespace["f"](*arguments)
        except MemoryError:
            found.elements += MOST_ELEMENTS + 1
        finally:
            for argument in arguments:
                found.see(argument)
    found.is_undefined = any("invalid value encountered in cast" in str(w.message) for w in issued)
    return found
