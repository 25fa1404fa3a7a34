"""What the generator knows at one point of a program.

Each expression carries sample values, one for each of a few trial argument lists. NumPy computes
them, so the generator restates none of its rules. An array keeps the type of its sample for good.
A number may take another, so what is valid for its sample may raise on some paths.
"""

from dataclasses import dataclass, field, replace

import numpy as np

TRIAL_SIZES = ((4, 6), (7, 3))


@dataclass(frozen=True)
class Term:
    text: str
    samples: tuple

    @classmethod
    def constant(cls, value):
        return cls(repr(value), (value,) * len(TRIAL_SIZES))

    def named(self, text):
        return Term(text, self.samples)

    @property
    def type(self):
        first = self.samples[0]
        return (np.ndarray, first.dtype, first.ndim) if self.is_array else type(first)

    @property
    def dtype(self):
        return np.result_type(self.samples[0])

    @property
    def shapes(self):
        return [np.shape(value) for value in self.samples]

    @property
    def is_array(self):
        return isinstance(self.samples[0], np.ndarray)

    @property
    def is_scalar(self):
        return not self.is_array

    @property
    def is_integer(self):
        # Narrow, unsigned and large integers in a range or an index would mostly overflow.
        return self.type in (int, np.int64, np.int32) and all(abs(n) < 999 for n in self.samples)


@dataclass(frozen=True)
class Helper:
    """A function whose results, or whose items if it `yields`, are like its first parameter."""

    name: str
    parameters: tuple
    yields: bool


@dataclass
class Scope:
    result: Term  # what the enclosing function returns or yields is like this
    role: str = "main"  # or "helper" or "generator"
    in_loop: bool = False
    depth: int = 0
    readable: list = field(default_factory=list)
    assignable: list = field(default_factory=list)
    helpers: list = field(default_factory=list)
    # Each of these terms has the name of a variable, and the samples of what it holds.
    lists: list = field(default_factory=list)
    optionals: list = field(default_factory=list)
    totals: list = field(default_factory=list)
    words: list = field(default_factory=list)
    containers: list = field(default_factory=list)  # of a row of templates, and such a term
    tuples: list = field(default_factory=list)  # of a name and its items
    observed: list = field(default_factory=list)  # the names that the final `return` shows

    def nested(self, *readable, **changes):
        """The scope of a block. What is added to it is forgotten when the block ends."""
        copies = {name: list(held) for name, held in vars(self).items() if type(held) is list}
        inner = replace(self, **(copies | {"depth": self.depth + 1} | changes))
        inner.readable += [*readable, *readable]  # twice, to be picked more often
        return inner

    def declare(self, term):
        self.readable.append(term)
        self.assignable.append(term)


def indented(lines):
    return [f"    {line}" for line in lines]
