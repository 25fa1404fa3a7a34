"""The module: its imports, and `main`, which takes the arguments apart and builds the result."""

from __future__ import annotations

import builtins
import keyword
from collections.abc import Iterator, Sequence

from vitrify import ops
from vitrify.analysis.kinds import why_no_export
from vitrify.analysis.uses import Uses
from vitrify.backends.source import primitives
from vitrify.backends.source.literals import Literals, Unwritable
from vitrify.errors import StagingError
from vitrify.ir import Graph, Node, ShapedType, Value
from vitrify.location import Location
from vitrify.python_code.expressions import call_text
from vitrify.python_code.writer import TooDeep, Writer
from vitrify.signature import patterns as kinds
from vitrify.signature.host_kinds import Write, kind_of
from vitrify.signature.patterns import Pattern, Patterns
from vitrify.signature.ports import Ports, refusal_of_write

_WAY_OUT = "Move it out of the function, or write it with array operations."
_RESERVED = ("parameters", "numpy", "torch", "scipy", "math", "operator", "random", "error")


def write_source(graph: Graph, ports: Ports, patterns: Patterns) -> str:
    if patterns.problem:
        way_out = "Pass arrays, numbers and strings, in tuples, lists and dicts."
        raise StagingError(patterns.problem, way_out, ports.defined_at)
    writer = _Writer(ports)
    try:
        writer.main(graph, patterns)
    except Unwritable as problem:
        reason = f"Source that stands alone cannot hold {problem}."
        raise StagingError(reason, _WAY_OUT, writer.place) from None
    except TooDeep:
        reason = "The program nests more blocks than Python compiles."
        raise StagingError(reason, "Split the function.", writer.place) from None
    imports = "".join(f"import {module}\n" for module in sorted(writer.literals.imports))
    return "\n".join([*[f"{imports}\n"] * bool(imports), *writer.lines, ""])


def _is_free(name: str) -> bool:
    is_ours = name in _RESERVED or name in vars(builtins) or name.lstrip("va").isdigit()
    return name.isascii() and name.isidentifier() and not (keyword.iskeyword(name) or is_ours)


class _Writer(Writer):
    def __init__(self, ports: Ports) -> None:
        self.literals, self.ports = Literals(), ports
        super().__init__(self.literals)
        self.place: Location | None = ports.defined_at

    def main(self, graph: Graph, patterns: Patterns) -> None:
        inputs, uses = graph.body.parameters, Uses(graph.body)
        rows = [*patterns.positional, *patterns.keywords]
        names = [name if _is_free(name) else f"a{at}" for at, (name, _) in enumerate(rows)]
        states = {state.position: state for state in self.ports.states}
        with self.block(f"def main({', '.join(['parameters', *names])})", counts=0):
            for name, (_, pattern) in zip(names, rows, strict=True):
                for position, text in self.parts(pattern, name):
                    self.line(f"{self.name(inputs[position])} = {text}")
            for position, (value, port) in enumerate(zip(inputs, self.ports.inputs, strict=True)):
                if not port.is_argument and uses.count(value):
                    self.line(
                        f"{self.name(value)} = {self.captured(value, position, position in states)}"
                    )
            self.region(graph.body, self.finish)

    def captured(self, value: Value, position: int, is_state: bool) -> str:
        port = self.ports.inputs[position]
        if isinstance(value.type, ShapedType):
            return f"parameters[{port.name!r}]"
        text = self.literals.name_of(port.captured)
        return f"parameters.get({port.name!r}, {text})" if is_state else text

    def parts(self, pattern: Pattern, text: str) -> Iterator[tuple[int, str]]:
        if isinstance(pattern, kinds.Vector):
            self.literals.imports.add("numpy")
            yield pattern.position, f"numpy.array({text})"
        yield from ((position, text) for position in getattr(pattern, "positions", ()))
        if isinstance(pattern, kinds.Parts):
            fields = getattr(pattern.kind, "fields", ())
            steps = [f".{name}" for name in fields] or [
                f"[{self.literals.name_of(key)}]"
                for key in pattern.keys or range(len(pattern.parts))
            ]
            for step, part in zip(steps, pattern.parts, strict=True):
                yield from self.parts(part, text + step)

    def finish(self, results: list[Value]) -> None:
        self.place = self.ports.returned_at
        for state in self.ports.states:
            name = self.ports.inputs[state.position].name
            self.line(f"parameters[{name!r}] = {self.name(results[state.result])}")
        self.line(f"return {self.literals.built(self.ports.result, list(map(self.name, results)))}")

    def free(self, values: Sequence[Value]) -> None:
        if self.lines[-1].lstrip().startswith("return "):
            return
        super().free(values)

    def node(self, node: Node) -> None:
        self.place = node.location or self.place
        if lack := why_no_export(node):
            raise StagingError(
                f"Source that stands alone cannot hold {lack[0]}.", lack[1], self.place
            )
        super().node(node)

    def other(self, node: Node, operands: list[str]) -> None:
        literals, results = self.literals, list(map(self.name, node.results))
        if node.op is ops.ATEN:
            self.line(
                self.targets(node) + call_text(node.attributes["call"].form, operands, literals)
            )
        elif node.op is ops.CHECK:
            shown = ", ".join(operands[1:])
            error, message = (
                literals.error_class(node.attributes["error"]),
                node.attributes["message"],
            )
            self.line(f"if not {operands[0]}: raise {error}({message!r}.format({shown}))")
        elif node.op is not ops.HOST:
            self.line(primitives.statement(node, operands, results, literals))
        elif isinstance(kind := kind_of(node), Write):
            raise StagingError(*refusal_of_write(kind.label), self.place)
        else:
            call = node.attributes["function"]
            self.line(
                _targets(call.result, iter(results)) + literals.built(call.template, operands)
            )


def _targets(result: object, names: Iterator[str], is_outermost: bool = True) -> str:
    if isinstance(result, tuple | list):
        text = f"[{', '.join(_targets(part, names, False) for part in result)}]"
    else:
        text = "_" if result is None else next(names)
    return text if not is_outermost else f"{text} = " * (result is not None)
