"""A TorchScript function as Python source, which is then staged like any other.

%2 : int = aten::size(%x, %1)      ->      v2 = v0.size(v1)
"""

from __future__ import annotations

import itertools
import linecache
import sys
import weakref
from collections.abc import Iterable
from typing import Any

import torch

from vitrify.signature.guards import Source, constant

_ON_NUMBERS = {
    **{"add": "{} + {}", "sub": "{} - {}", "mul": "{} * {}", "div": "{} / {}", "neg": "-{}"},
    **{"floordiv": "{} // {}", "remainder": "{} % {}", "eq": "{} == {}", "ne": "{} != {}"},
    **{"lt": "{} < {}", "le": "{} <= {}", "gt": "{} > {}", "ge": "{} >= {}"},
    **{"__and__": "{} & {}", "__or__": "{} | {}", "__not__": "not {}", "abs": "abs({})"},
    **{"__range_length": "len(range({}, {}, {}))", "__derive_index": "{1} + {0} * {2}"},
}
_ON_ANYTHING = {
    **{"Bool": "bool({})", "Int": "int({})", "Float": "float({})", "item": "{}.item()"},
    **{"IntImplicit": "int({})", "FloatImplicit": "float({})", "ScalarImplicit": "{}.item()"},
    **{"__is__": "{} is {}", "__isnot__": "{} is not {}", "len": "len({})", "dim": "{}.dim()"},
    **{"numel": "{}.numel()", "__getitem__": "{}[{}]", "TupleIndex": "{}[{}]"},
    **{"unchecked_cast": "{}", "dtype": "{}.dtype", "device": "{}.device", "Uninitialized": "None"},
    **{"ListUnpack": "{}", "TupleUnpack": "{}", "append": "{0}.append({1}) or {0}"},
}
_CONVERSIONS = {"FloatType": "float({})", "IntType": "operator.index({})", "BoolType": "bool({})"}
_numbers = itertools.count()
_functions: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


class _Unknown(Exception):
    """The graph has an op or a type with no plain form here."""


def source_for(function: Any) -> Source:
    return constant(function, function.__name__)


def as_python(scripted: Any) -> Any:
    """None if it must stay TorchScript's."""
    if scripted not in _functions:
        try:
            _functions[scripted] = _Writer().function(scripted)
        except _Unknown:
            _functions[scripted] = None
    return _functions[scripted]


def _is_tensor(value: Any) -> bool:
    return "Tensor" in str(value.type())


class _Writer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        # The module's name makes its lines hidden ones, as are all of PyTorch's.
        self.names: dict[str, Any] = {"torch": torch, "__name__": "torch.jit"}

    def line(self, depth: int, text: str) -> None:
        self.lines.append(f"{'    ' * depth}{text}\n")

    def listed(self, values: Iterable[Any]) -> str:
        return "".join(f"v{each.unique()}, " for each in values)

    def known(self, value: Any) -> str:
        self.names[name := f"c{len(self.names)}"] = value
        return name

    def function(self, scripted: Any) -> Any:
        graph, parameters = scripted.inlined_graph, scripted.schema.arguments
        if "NamedTuple" in str(graph) or "__torch__" in str(scripted.schema):
            raise _Unknown
        names = [each.name for each in parameters]
        defaults = (f"={self.known(x.default_value)}" * x.has_default_value() for x in parameters)
        self.line(0, f"def scripted({', '.join(map(str.__add__, names, defaults))}):")
        self.line(1, "import operator")
        kinds = (_CONVERSIONS.get(each.type.kind(), "{}") for each in parameters)
        given = "".join(f"{form.format(name)}, " for form, name in zip(kinds, names, strict=True))
        self.line(1, f"[{self.listed(graph.inputs())}] = [{given}]")
        self.line(1, "try:")
        self.block(2, graph)
        self.line(2, f"return ({self.listed(graph.outputs())})[0]")
        self.line(1, "except IndexError as error:")
        self.line(2, "raise RuntimeError(error) from None")
        file, text = f"<TorchScript {next(_numbers)}>", "".join(self.lines)
        linecache.cache[file] = len(text), None, self.lines, file
        exec(compile(text, file, "exec", dont_inherit=True), self.names)
        return self.names["scripted"]

    def block(self, depth: int, block: Any) -> None:
        for node in block.nodes():
            outputs, kind = self.listed(node.outputs()), node.kind()
            inputs = [f"v{each.unique()}" for each in node.inputs()]
            if kind == "prim::If":
                for header, arm in zip((f"if {inputs[0]}:", "else:"), node.blocks(), strict=True):
                    self.line(depth, header)
                    self.block(depth + 1, arm)
                    self.line(depth + 1, f"[{outputs}] = [{self.listed(arm.outputs())}]")
            elif kind == "prim::Loop":
                self.loop(depth, node, inputs)
            elif kind == "prim::RaiseException":
                self.line(depth, f"raise torch.jit.Error({inputs[0]})")
            else:
                is_one = node.outputsSize() == 1 and not kind.endswith("Unpack")
                targets = outputs.rstrip(", ") if is_one else f"[{outputs}]"
                self.line(depth, f"{targets} = {self.expression(node, inputs)}")

    def loop(self, depth: int, node: Any, inputs: list[str]) -> None:
        (body,) = node.blocks()
        (counter, *carried), go_on = body.inputs(), f"go_on{depth}"
        self.line(depth, f"[{go_on}, {self.listed(carried)}] = [{', '.join(inputs[1:])}]")
        self.line(depth, f"if {go_on}:")
        head = f"for v{counter.unique()} in range({inputs[0]}):"
        is_while = next(node.inputs()).toIValue() == sys.maxsize and not counter.uses()
        self.line(depth + 1, "while True:" if is_while else head)
        self.block(depth + 2, body)
        self.line(depth + 2, f"[{go_on}, {self.listed(carried)}] = [{self.listed(body.outputs())}]")
        self.line(depth + 2, f"if not {go_on}: break")
        self.line(depth, f"[{self.listed(node.outputs())}] = [{self.listed(carried)}]")

    def expression(self, node: Any, inputs: list[str]) -> str:
        namespace, _, name = node.kind().partition("::")
        if name == "Constant":
            value = node.output().toIValue()
            return self.known(value) + ".copy()" * isinstance(value, list)
        if name in ("ListConstruct", "TupleConstruct"):
            return ("[{}]" if name == "ListConstruct" else "({})").format(
                self.listed(node.inputs())
            )
        if name == "size":
            return "{}.size({})".format(*inputs) if inputs[1:] else f"list({inputs[0]}.shape)"
        if name in _ON_ANYTHING and len(inputs) <= 2:
            return _ON_ANYTHING[name].format(*inputs)
        if not any(map(_is_tensor, (*node.inputs(), *node.outputs()))):
            are_numbers = all(each.type().kind() in _CONVERSIONS for each in node.inputs())
            if name == "slice":
                return "{}[{}:{}:{}]".format(*inputs)
            if name in ("min", "max") and are_numbers:
                return f"{name}({', '.join(inputs)})"
            if name in _ON_NUMBERS and (are_numbers or name in ("eq", "ne")):
                return _ON_NUMBERS[name].format(*inputs)
            raise _Unknown
        if namespace != "aten":
            raise _Unknown
        schema = torch.parse_schema(node.schema())
        op = getattr(getattr(torch.ops.aten, name), schema.overload_name or "default")
        pairs = zip(schema.arguments, inputs, strict=True)
        given = (f"{each.name}={text}" if each.kwarg_only else text for each, text in pairs)
        return f"{self.known(op)}({', '.join(given)})"
