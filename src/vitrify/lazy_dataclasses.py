"""Data classes that cost little to define, since most of a first call is imports.

`dataclass` compiles up to six methods for each class. Here only `__init__` is compiled, when the
first instance is made. `frozen` is enforced by the type checker alone.
"""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable
from dataclasses import MISSING, field
from typing import Any, TypeVar, dataclass_transform, overload

_T = TypeVar("_T")


@overload
def lazy_dataclass(cls: type[_T], /) -> type[_T]: ...
@overload
def lazy_dataclass(
    *, frozen: bool = False, eq: bool = True, slots: bool = False
) -> Callable[[type[_T]], type[_T]]: ...
@dataclass_transform(field_specifiers=(field,))
def lazy_dataclass(
    cls: Any = None, /, *, frozen: bool = False, eq: bool = True, slots: bool = False
) -> Any:
    """A method that the class defines itself is kept."""

    def define(cls: Any) -> Any:
        cls.__doc__ = cls.__doc__ or cls.__name__  # Else one is made, from its signature.
        cls = dataclasses.dataclass(cls, init=False, repr=False, eq=False, slots=slots)
        methods: dict[str, Any] = {"__init__": _first_init(cls)}
        if cls.__repr__ is object.__repr__:
            methods["__repr__"] = _show
        if eq:
            methods |= _comparisons(cls, frozen)
        for name, method in methods.items():
            if vars(cls).get(name) is None:
                setattr(cls, name, method)
        return cls

    return define(cls) if cls else define


def _show(self: Any) -> str:
    shown = (f"{each.name}={getattr(self, each.name)!r}" for each in dataclasses.fields(self))
    return f"{type(self).__qualname__}({', '.join(shown)})"


def _comparisons(cls: Any, is_hashable: bool) -> dict[str, Any]:
    names = [each.name for each in dataclasses.fields(cls) if each.compare]
    key = operator.attrgetter(*(names if len(names) > 1 else names * 2 or ["__doc__"]))  # a tuple

    def equals(self: Any, other: Any) -> Any:
        return key(self) == key(other) if type(other) is type(self) else NotImplemented

    return {"__eq__": equals, "__hash__": (lambda self: hash(key(self))) if is_hashable else None}


def _first_init(cls: Any) -> Callable[..., None]:
    def compile_and_run(self: Any, /, *args: Any, **kwargs: Any) -> None:
        cls.__init__ = _compiled_init(cls)
        cls.__init__(self, *args, **kwargs)

    return compile_and_run


def _compiled_init(cls: Any) -> Any:
    parameters, lines = ["self"], ["pass"]
    scope: dict[str, Any] = {"_missing": MISSING}
    for each in dataclasses.fields(cls):
        name, has_factory = each.name, each.default_factory is not MISSING
        scope[f"_{name}"] = each.default_factory if has_factory else each.default
        default = "=_missing" if has_factory else "" if each.default is MISSING else f"=_{name}"
        parameters += [name + default] * each.init
        value = name if each.init else f"_{name}"
        made = f"_{name}() if {name} is _missing else " * has_factory
        lines.append(f"self.{name} = {made}{value}")
    exec(f"def __init__({', '.join(parameters)}): {'; '.join(lines)}", scope)
    return scope["__init__"]
