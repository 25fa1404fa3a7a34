"""A graph as JSON. Values are numbered in the order of their definition."""

from __future__ import annotations

from typing import Any

from vitrify import ir, ops
from vitrify.backends.saved import limits
from vitrify.backends.saved.constants import ConstantWriter
from vitrify.backends.saved.fields import Unsavable, printable
from vitrify.backends.saved.locations import LocationWriter
from vitrify.backends.saved.op_table import NAMES, SCHEMAS, AttributeKind
from vitrify.backends.saved.template_table import TemplateWriter, UnknownCallee, is_refusal
from vitrify.backends.saved.types import write_type
from vitrify.errors import StagingError
from vitrify.ir import Constant, Node, Origin, Region, Undefined, Value
from vitrify.library_calls import Does
from vitrify.signature.host_kinds import Library, Write
from vitrify.signature.invocation import Invocation
from vitrify.wrappers import HostFunction


class GraphWriter:
    def __init__(self) -> None:
        self.locations = LocationWriter()
        self.constants = ConstantWriter()
        self.templates = TemplateWriter(self.constants, self.locations)
        self.origins: dict[Origin, int] = {}
        self.numbers: dict[Value, int] = {}
        self.depth = 0

    def tables(self) -> dict[str, Any]:
        origins = [[self.locations.add(o.location), printable(o.name)] for o in self.origins]
        return {
            "locations": self.locations.entries(),
            "origins": origins,
            "constants": self.constants.entries,
            "templates": self.templates.entries,
        }

    def region(self, region: Region) -> dict[str, Any]:
        if self.depth > limits.REGION_DEPTH:
            raise Unsavable(
                f"Branches and loops are nested more than {limits.REGION_DEPTH} deep.",
                "Split the function, and save the parts.",
            )
        self.depth += 1
        parameters = self.define(region.parameters)
        nodes = list(map(self.node, region.nodes))
        results = None if region.results is None else list(map(self.operand, region.results))
        self.depth -= 1
        return {"parameters": parameters, "nodes": nodes, "results": results}

    def define(self, values: list[Value]) -> list[Any]:
        for value in values:
            self.numbers[value] = len(self.numbers)
        return [[write_type(value.type), printable(value.name)] for value in values]

    def operand(self, value: Value) -> Any:
        if isinstance(value, Undefined):
            return ["undefined", write_type(value.type)]
        if isinstance(value, Constant):
            kind = "object" if value.type == ir.OBJECT else "constant"
            return [kind, self.constants.add(value.value)]
        return self.numbers[value]

    def node(self, node: Node) -> dict[str, Any]:
        try:
            if node.op not in NAMES:
                raise Unsavable(
                    f"The file format has no op `{node.op.name}`.", "Save a NumPy function."
                )
            kinds = SCHEMAS[NAMES[node.op]].attributes
            attributes = {
                key: self.attribute(kinds[key], value, node)
                for key, value in node.attributes.items()
                if (node.op, key) != (ops.HOST, "types")  # The call says what it returns.
            }
            return {
                "op": NAMES[node.op],
                "origin": self.origins.setdefault(node.origin, len(self.origins)),
                "operands": list(map(self.operand, node.operands)),
                "attributes": attributes,
                "regions": list(map(self.region, node.regions)),
                "results": self.define(node.results),
            }
        except UnknownCallee:
            raise StagingError(*_why_not(node.attributes["function"]), node.location) from None
        except Unsavable as problem:
            raise StagingError(problem.reason, problem.way_out, node.location) from None

    def attribute(self, kind: AttributeKind, value: Any, node: Node) -> Any:
        match kind:
            case "dtype":
                return value.name
            case "axis" | "count":
                return int(value)
            case "axes":
                return list(map(int, value))
            case "flag" | "optional flag":
                return bool(value)
            case "pattern":
                return [e if isinstance(e, str) else list(map(bool, e.given)) for e in value]
            case "array":
                return self.constants.add(value)
            case "item type" | "list item":
                return write_type(value)
            case "key" | "types":
                return list(map(write_type, value))
            case "error" if is_refusal(value):
                where = self.locations.add(value.keywords["location"])
                return ["refusal", value.keywords["way_out"], where]
            case "error":
                return ["class", self.constants.add(value)]
            case "call":
                return self.call(value)
        return value

    def call(self, function: Any) -> dict[str, Any]:
        if not isinstance(function, Invocation):
            raise UnknownCallee
        return {
            "name": printable(function.name),
            "location": self.locations.add(function.where),
            "template": self.templates.add(function.template),
            "quiet": function.is_quiet,
            "returns": self.returns(function.result),
        }

    def returns(self, result: Any) -> Any:
        if isinstance(result, tuple | list):
            return ["parts", self.constants.add(type(result)), list(map(self.returns, result))]
        return None if result is None else write_type(result)


def _why_not(function: Any) -> tuple[str, str]:
    """Why a host call cannot be saved, and a way out."""
    if not isinstance(function, Invocation):
        return (
            "This line needs a check in Python, which a saved program cannot make.",
            "Make a new array, as reshape does, and leave the old one as it is.",
        )
    callee, name = getattr(function.template.function, "value", None), function.public_name
    kind = function.kind
    if isinstance(callee, HostFunction):
        return (
            f"`{name}` is marked not_to_static, and a saved program holds no Python code.",
            "Remove the mark, or call it outside the saved function.",
        )
    if isinstance(kind, Library) and Does.DRAW in kind.row.does:
        return (
            f"This draws random numbers ({name}), and a saved program has no generator.",
            "Draw them outside the function, and pass them as an argument.",
        )
    if isinstance(kind, Write):
        return (
            f"This is {name}, and a saved program changes nothing outside but its arguments.",
            "Return the new value instead.",
        )
    if callee is getattr:
        name = f"the attribute {getattr(function.template.args[1], 'value', 'of an object')}"
    if callee is print:
        return (
            "This calls print, and a saved program has no output but its results.",
            "Remove the call, or return the value and print it outside the function.",
        )
    return (
        f"This calls Python ({name}), and that is not among the calls a saved program may make.",
        "Move it out of the saved function, or write it with array operations.",
    )
