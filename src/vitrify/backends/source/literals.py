"""Constants and templates as text. A user's string only ever appears through `repr`."""

from __future__ import annotations

import builtins
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from vitrify.errors import StagingError
from vitrify.signature import builders, objects, raising, templates
from vitrify.signature.namespace import Namespace
from vitrify.signature.templates import Fixed, Hole, Make, Pick, Template

_MODULES = """
    numpy numpy.linalg numpy.fft numpy.random math operator scipy.special scipy.linalg scipy.fft
    scipy.signal scipy.stats scipy.ndimage random torch torch.nn.functional torch.linalg torch.fft
    torch.special
"""
_CONVERSIONS = {ord("s"): "str", ord("r"): "repr", ord("a"): "ascii"}


class Unwritable(Exception):
    """The message names what has no text."""


class Literals(Namespace):
    def __init__(self) -> None:
        super().__init__()
        self.imports: set[str] = set()

    def name_of(self, constant: Any) -> str:
        kind = type(constant)
        if constant is None or constant is ... or kind in (bool, str, bytes, range):
            return repr(constant)
        if kind in (int, float):
            is_plain = kind is int or math.isfinite(constant)
            text = repr(constant) if is_plain else f"float('{constant}')"
            return f"({text})" if text.startswith("-") else text
        if kind in (complex, slice):
            parts = ("real", "imag") if kind is complex else ("start", "stop", "step")
            return f"{kind.__name__}({self.listed([getattr(constant, each) for each in parts])})"
        if kind in (tuple, list, set, frozenset, dict):
            return self._container(constant)
        if isinstance(constant, np.generic | np.ndarray | np.dtype):
            return self._of_numpy(constant)
        if isinstance(constant, BaseException):
            return f"{self.error_class(kind)}({self.listed(constant.args)})"
        return self._by_name(constant)

    def listed(self, constants: Sequence[Any]) -> str:
        return ", ".join(map(self.name_of, constants))

    def _container(self, held: Any) -> str:
        if type(held) is dict:
            return (
                f"{{{', '.join(f'{self.name_of(k)}: {self.name_of(v)}' for k, v in held.items())}}}"
            )
        items = self.listed(list(held))
        if type(held) is tuple:
            return f"({items}{',' * (len(held) == 1)})"
        return f"[{items}]" if type(held) is list else f"{type(held).__name__}([{items}])"

    def _of_numpy(self, constant: Any) -> str:
        self.imports.add("numpy")
        if isinstance(constant, np.dtype):
            return (
                f"numpy.dtype({constant.str!r})"
                if constant.kind not in "biufc"
                else f"numpy.{constant.name}"
            )
        items, dtype = self.name_of(constant.tolist()), self.name_of(constant.dtype)
        is_array = isinstance(constant, np.ndarray)
        return (
            f"numpy.array({items}, {dtype}).reshape({constant.shape})"
            if is_array
            else f"{dtype}({items})"
        )

    def error_class(self, cls: Any) -> str:
        """A refusal at run time has no class of its own here."""
        cls = getattr(cls, "func", cls)
        if issubclass(cls, StagingError):
            return "OverflowError" if issubclass(cls, OverflowError) else "RuntimeError"
        return self._by_name(cls)

    def _by_name(self, thing: Any) -> str:
        name, kind = str(getattr(thing, "__name__", "")), type(thing)
        if getattr(builtins, name, None) is thing:
            return name
        if kind.__module__ == "torch" and kind.__name__ in (
            "dtype",
            "layout",
            "memory_format",
            "device",
        ):
            self.imports.add("torch")
            return f"torch.device({str(thing)!r})" if kind.__name__ == "device" else str(thing)
        if kind.__module__ == "torch._ops":
            self.imports.add("torch")
            return f"torch.ops.{thing}"
        for module in _MODULES.split():
            owners = {"": (found := sys.modules.get(module))}
            owners |= {
                f".{x}": getattr(found, x) for x in ("Tensor", "ndarray") if hasattr(found, x)
            }
            for path, owner in owners.items() if found else ():
                for spelling in (name, name.removeprefix(f"{module.rpartition('.')[2]}_")):
                    if spelling.isidentifier() and getattr(owner, spelling, None) == thing:
                        self.imports.add(module)
                        return f"{module}{path}.{spelling}"
        if getattr(thing, "__module__", None) == "torch._C._nn":
            self.imports.add("torch")
            return f"torch._C._nn.{name}"
        if getattr(thing, "__module__", None) == builders.__name__:
            raise Unwritable("this kind of result or argument")
        raise Unwritable(name or f"an object of class {kind.__name__}")

    def built(self, template: Template, holes: Sequence[str]) -> str:
        """A named tuple becomes a tuple, and any other object the dict of its fields."""

        def text(part: Template) -> str:
            return self.built(part, holes)

        def each(parts: Sequence[Template]) -> str:
            return "".join(f"{text(part)}, " for part in parts)

        match template:
            case Hole(index):
                return holes[index]
            case Fixed(value):
                return self.name_of(value)
            case templates.Sequence(kind, items):
                return f"[{each(items)}]" if kind is list else f"({each(items)})"
            case Pick(tag, True, (first, second)):
                return f"({text(first)} if {text(tag)} else {text(second)})"
            case Pick(tag, _, options):
                tests = (f"{text(x)} if {text(tag)} == {at} else " for at, x in enumerate(options))
                return f"({''.join(tests)}None)"
            case Make(Fixed(raising.raised_anew), (error, _)) | Make(
                Fixed(raising.as_raised), (_, _, error, *_)
            ):
                return text(error)
            case Make(Fixed(builders.f_string), pieces):
                return f"''.join([{', '.join(self._piece(piece, holes) for piece in pieces)}])"
            case Make(Fixed(objects.make_tuple), (_, *items)):
                return f"({each(items)})"
            case Make(Fixed(builders.build_object), (Fixed(kind), Fixed(layout), *values)):
                if objects.has_entries(kind):
                    return text(values[0])
                keys = [key[1] for key in layout] if kind in objects.DICTS else layout
                if len(keys) == len(values):
                    pairs = zip(map(self.name_of, keys), map(text, values), strict=True)
                    return f"{{{', '.join(map(': '.join, pairs))}}}"
        assert isinstance(template, Make)
        keywords = "".join(f"**{{{key!r}: {text(value)}}}, " for key, value in template.kwargs)
        return f"{text(template.function)}({each(template.args)}{keywords})"

    def _piece(self, piece: Template, holes: Sequence[str]) -> str:
        if not isinstance(piece, templates.Sequence):
            return self.built(piece, holes)
        value, _, style = (self.built(part, holes) for part in piece.items)
        convert = _CONVERSIONS.get(getattr(piece.items[1], "value", 0), "")
        return f"format({convert}({value}), {style} or '')"
