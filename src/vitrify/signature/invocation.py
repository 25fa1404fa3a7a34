"""The Python side of a host op: what it calls, and the check of what that returns."""

from __future__ import annotations

import functools
import types
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from vitrify import ir
from vitrify.errors import IntOverflow, StagingError
from vitrify.ir import INT, OBJECT
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.location import Location, placed
from vitrify.signature import templates
from vitrify.signature.host_kinds import Kind, Message, Opaque
from vitrify.signature.namespace import Namespace

RESULT_TYPES = (ir.ScalarType, ir.ArrayType, ir.TensorType, ir.ObjectType)


@lazy_dataclass(frozen=True)
class ByName:
    """A method of an opaque object, looked up at run time in case the object overrides it."""

    unbound: Any
    __name__: str

    def __call__(self, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(owner, self.__name__)(*args, **kwargs)


_REGISTRY = "__warningregistry__"
_IN_GENERATOR = """
    try: {}
    except StopIteration as stop: raise instead_of_stop() from stop
"""


class Invocation:
    """The Python side of one host op."""

    callee_module = ""  # that of its class, or its own if it is a class
    instead_of_stop: Callable[[], Exception] | None = None  # No `StopIteration` leaves a generator.
    module: dict[str, Any] | None = None  # the globals at `where`
    may_do_anything = False  # to any outside object

    def __init__(
        self,
        name: str,
        template: templates.Make,
        arity: int,
        result: Any,
        where: Location | None,
        is_quiet: bool,
        kind: Kind,
    ) -> None:
        self.name, self.template, self.arity = name, template, arity
        self.result, self.where = result, where
        self.is_quiet, self.kind = is_quiet, kind

    @functools.cached_property
    def function(self) -> Callable[..., Any]:
        """The call, compiled as if it stood on the user's line, which logging and warnings show."""
        namespace = Namespace()
        holes = ", ".join(f"h{index}" for index in range(self.arity))
        body = "; ".join(templates.render(self.template, namespace))
        if self.instead_of_stop:
            body, namespace["instead_of_stop"] = _IN_GENERATOR.format(body), self.instead_of_stop
        exec(f"def call({holes}): {body}", namespace)
        function: types.FunctionType = namespace["call"]
        # Warnings are filtered and counted by module.
        if self.module and "__name__" in self.module:
            namespace["__name__"] = self.module["__name__"]
            if getattr(self.template.function, "value", None) is warnings.warn:
                namespace[_REGISTRY] = self.module.setdefault(_REGISTRY, {})
        if where := self.where:
            is_message = isinstance(self.kind, Message)
            name = where.function if is_message else f"<{self.name} in {where.function}>"
            function.__code__ = placed(function.__code__, where.file, name, where.line)
        return function

    @functools.cached_property
    def public_name(self) -> str:
        """For messages. It searches a library's modules, so staging never asks for it."""
        from vitrify.aliases import recommended_name

        callee = getattr(self.template.function, "value", None)
        is_library = str(getattr(callee, "__module__", "")).startswith(("numpy", "scipy"))
        return (is_library and recommended_name(callee)) or self.name

    def __call__(self, *operands: Any) -> tuple[Any, ...]:
        try:
            if self.is_quiet:
                with np.errstate(all="ignore"):
                    outcome = self.function(*operands)
            else:
                outcome = self.function(*operands)
        except BaseException as error:
            # The back end adds the user's frames; ours and the stand-in's would repeat them.
            without_first_frame(without_first_frame(error))
            raise
        return self.results_of(outcome)

    @property
    def is_direct(self) -> bool:
        """Whether calling `function` is enough, if what it gives has the op's one type, if any."""
        return not self.is_quiet and (self.result is None or isinstance(self.result, RESULT_TYPES))

    def results_of(self, outcome: Any) -> tuple[Any, ...]:
        if self.result is None:
            return ()
        if self.result is OBJECT:
            return (outcome,)
        try:
            return tuple(self._checked(self.result, outcome))
        except StagingError as refusal:
            refusal._returned = self, outcome
            raise

    def _checked(self, expected: Any, value: Any) -> Iterator[Any]:
        if isinstance(expected, RESULT_TYPES) and expected.accepts(value):
            yield value
        elif type(value) is type(expected) and (value is None or len(value) == len(expected)):
            for pair in zip(expected or (), value or (), strict=True):
                yield from self._checked(*pair)
        elif expected == INT and type(value) is int and self.kind != Opaque(may_surprise=True):
            raise IntOverflow(location=self.where)
        else:
            found = ir.type_of(value)
            raise StagingError(
                f"{self.public_name} gave {type(value).__name__ if found == OBJECT else found} "
                f"where the program was compiled for {expected}.",
                "Do this in a function marked with @vitrify.not_to_static.",
                self.where,
            )

    def __str__(self) -> str:
        return self.name


def without_first_frame(error: BaseException) -> BaseException:
    return error.with_traceback(error.__traceback__ and error.__traceback__.tb_next)
