"""The ways to run a program. To add one, add a row to `RUNNERS`.

A runner takes the program's source and gives a callable that stands for `f`, with its globals.
"""

import itertools
import linecache
import warnings
from random import Random

from support import to_static
from support.takeovers import ForcedExits, split_at

import vitrify

_file_numbers = itertools.count()


def load(source):
    """Execute a module that has no file, so that its source can be found all the same."""
    filename = f"<program {next(_file_numbers)}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    namespace = {"__name__": "program"}
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):  # `return` in `finally`
        code = compile(source, filename, "exec")
    exec(code, namespace)
    return namespace


def eager(source):
    namespace = load(source)
    return namespace["f"], namespace


def flattened(source):
    return eager(vitrify.flatten(source))


def reference(source):
    function, namespace = eager(source)
    return to_static(function, backend="reference"), namespace


def native(source):
    function, namespace = eager(source)
    return to_static(function), namespace


def default(source):
    function, namespace = eager(source)
    return vitrify.to_static(function), namespace


def resumed(source):
    """Python takes over at a random point of each call."""
    function, namespace = eager(source)
    random = Random(source)
    forced = ForcedExits(function, random.choice(["reference"] * 3 + [None]))
    return lambda *args: forced(int(random.expovariate(0.02)), *args), namespace


def split(source):
    """Python runs a few random lines, and the parts between them are compiled."""
    function, namespace = eager(source)
    lines = range(1, source.count("\n"))
    return split_at(function, Random(source).sample(lines, len(lines) // 8)), namespace


RUNNERS = {each.__name__: each for each in (flattened, reference, native, default, resumed, split)}

# These still run on NumPy and Python's ints, so no difference is allowed them.
STRICT = {"flattened"}
