"""Machine code that needs no Python: an object file for C, or a function pointer.

It runs as the workers of a parallel loop do, on blocks from `malloc`, and fails with a code.
"""

from vitrify.backends.native.standalone.callback import make_callback
from vitrify.backends.native.standalone.library import compile_for_c

__all__ = ["compile_for_c", "make_callback"]
