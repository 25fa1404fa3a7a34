"""Watches an eager run, to learn which of the promise's allowed differences it leaves room for.

    y = a * b.sum()   ->   y = see(see(a) * leave(enter(), see(see(b).sum())))

Only library functions may round differently, and only if they meet a float that is large or off a
coarse grid: on it, sums and products are exact in any order, fused or not. Any other run must be
matched to the bit.
"""

import ast
import contextlib
import io
import warnings
from collections import deque
from dataclasses import dataclass, field

import numpy as np

MOST_STEPS = 20_000
MOST_ELEMENTS = 20_000_000  # summed over all the values seen
LONGEST_INT = 1_000  # bits
GRIDS = {4: (2.0**4, 2.0**14), 8: (2.0**10, 2.0**30)}  # by item size: points in a unit, limit
REGROUPING = {"sum", "nansum", "cumsum", "prod", "reduce", "trace", "convolve"}
REGROUPING |= {"dot", "vdot", "matmul", "tensordot", "einsum"}
# NumPy leaves open which of 0.0 and -0.0 these give.
CHOOSING = {"max", "min", "maximum", "minimum", "accumulate", "outer", "clip", "ptp", "sort"}


class TooCostly(BaseException):
    """Not an `Exception`, so that the program's own handlers let it pass."""


@dataclass
class Audit:
    is_watching: bool = True
    nudge: int = 0  # epsilons by which to change each result that may round
    epsilon: float = 0.0  # that of the coarsest float that may have rounded differently
    largest: float = 0.0  # of the finite floats
    keeps_zeros_signs: bool = True
    is_undefined: bool = False  # it makes a conversion that C leaves open, such as NaN to int
    outgrows_int64: bool = False
    steps: int = 0
    elements: int = 0
    off_grid: list = field(default_factory=list)  # the epsilon of each such value so far
    negative_zeros: int = 0
    held: deque | None = None  # the latest values, so that NumPy overwrites none as a temporary

    @property
    def is_too_costly(self):
        return self.steps > MOST_STEPS or self.elements > MOST_ELEMENTS

    @property
    def reason_to_skip(self):
        if self.is_too_costly:
            return "too costly"
        return "an undefined conversion" if self.is_undefined else None

    def see(self, value):
        if not self.is_watching:
            return value
        self.steps += 1
        if self.held is not None:
            self.held.append(value)
        if type(value) is int:
            self.outgrows_int64 |= not -(2**63) <= value < 2**63
            self.steps += MOST_STEPS * (value.bit_length() > LONGEST_INT)
        elif isinstance(value, np.ndarray | np.inexact | float | complex):
            array = np.asarray(value)
            self.elements += array.size
            if array.dtype.kind in "fc" and not self.is_too_costly:
                self._see_floats(array)
        elif isinstance(value, list):
            self.steps += len(value) // 8
        if self.is_too_costly:
            raise TooCostly
        return value

    def _see_floats(self, array):
        self.largest = max(self.largest, float(abs(array[np.isfinite(array)]).max(initial=0)))
        self.negative_zeros += bool(np.signbit(array.real[array == 0]).any())
        if not _is_on_grid(array):
            self.off_grid.append(float(np.finfo(array.dtype).eps))
            if array.dtype.kind == "c":  # Complex arithmetic is a library's.
                self.epsilon = max(self.epsilon, self.off_grid[-1])
        self.keeps_zeros_signs &= array.dtype.kind != "c"

    def enter(self):
        return len(self.off_grid), self.negative_zeros

    def leave(self, entered, value, regroups):
        """After a library function, given what `enter` said before its operands."""
        off_grid, negative_zeros = entered
        self.keeps_zeros_signs &= self.negative_zeros == negative_zeros
        if not (regroups and isinstance(value, np.ndarray | np.inexact | float | complex)):
            return value
        if np.asarray(value).dtype.kind in "fc":
            self.keeps_zeros_signs &= bool(np.all(value))
            if epsilons := self.off_grid[off_grid:]:
                self.epsilon = max(self.epsilon, *epsilons)
                if self.nudge:
                    value *= 1 + self.nudge * float(np.finfo(np.asarray(value).dtype).eps)
        return value

    def run(self, function):
        """Its result, or None if it raises."""
        result = None
        with (
            warnings.catch_warnings(record=True, action="always") as issued,
            contextlib.redirect_stdout(io.StringIO()),
            contextlib.suppress(Exception, TooCostly),
        ):
            try:
                result = function()
            except MemoryError:
                self.elements += MOST_ELEMENTS + 1
        messages = (str(warning.message) for warning in issued)
        self.is_undefined |= any("invalid value encountered in cast" in text for text in messages)
        return result


def _is_on_grid(array):
    if array.dtype.kind == "c":
        return np.isfinite(array).all() and _is_on_grid(array.real) and _is_on_grid(array.imag)
    if array.itemsize not in GRIDS:
        return False
    points, limit = GRIDS[array.itemsize]
    scaled = array * points
    on_grid = (abs(array) < limit) & (np.rint(scaled) == scaled)
    return on_grid.all() or (on_grid | ~np.isfinite(array)).all()


def _ask(method, *arguments):
    function = ast.Attribute(ast.Name("_audit", ast.Load()), method, ast.Load())
    return ast.Call(function, list(arguments), [])


class _Watcher(ast.NodeTransformer):
    def _watched(self, node):
        name = getattr(getattr(node, "func", None), "attr", None)
        regroups = name in REGROUPING or isinstance(
            getattr(node, "op", None), ast.MatMult | ast.Pow
        )
        self.generic_visit(node)
        if not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            return node
        if regroups or name in CHOOSING:
            return _ask("leave", _ask("enter"), _ask("see", node), ast.Constant(regroups))
        return _ask("see", node)

    visit_BinOp = visit_Call = visit_Constant = visit_Name = _watched
    visit_Subscript = visit_Attribute = _watched

    def visit_MatchValue(self, node):
        return node

    def visit_JoinedStr(self, node):
        return node

    def visit_Dict(self, node):
        """What is under the key "rounded" is compared with a tolerance, so it may round."""
        for position, key in enumerate(node.keys):
            if getattr(key, "value", None) != "rounded":
                node.values[position] = self.visit(node.values[position])
        return node


def watched(tree):
    """The code of a module whose functions report to its global `_audit`."""
    for statement in tree.body:
        if isinstance(statement, ast.FunctionDef):
            _Watcher().visit(statement)
    return compile(ast.fix_missing_locations(tree), "<audit>", "exec")


def load_watched(source, found):
    namespace = {"_audit": found}
    exec(watched(ast.parse(source)), namespace)
    return namespace


def audit(source):
    """An `Audit` for each of the program's calls."""
    namespace = load_watched(source, Audit())
    return [_audit_call(namespace, make_arguments) for make_arguments in namespace["CALLS"]]


def _audit_call(namespace, make_arguments):
    found = namespace["_audit"] = Audit()
    namespace.get("reset", lambda: None)()
    arguments = make_arguments()
    found.run(lambda: namespace["f"](*arguments))
    found.run(lambda: [found.see(argument) for argument in arguments])
    return found
