"""The ways to run a program. To add one, add a row to `RUNNERS`.

A runner takes the program's source and gives a callable that stands for `f`, with its globals.
"""

import itertools
import linecache

import vitrify

_file_numbers = itertools.count()


def load(source):
    """Execute a module that has no file, so that its source can be found all the same."""
    filename = f"<program {next(_file_numbers)}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    namespace = {"__name__": "program"}
    exec(compile(source, filename, "exec"), namespace)
    return namespace


def eager(source):
    namespace = load(source)
    return namespace["f"], namespace


def flattened(source):
    return eager(vitrify.flatten(source))


def reference(source):
    function, namespace = eager(source)
    return vitrify.to_static(function, backend="reference"), namespace


def native(source):
    function, namespace = eager(source)
    return vitrify.to_static(function), namespace


RUNNERS = {"flattened": flattened, "reference": reference, "native": native}

# These still run on NumPy and Python's ints, so no difference is allowed them.
STRICT = {"flattened"}
