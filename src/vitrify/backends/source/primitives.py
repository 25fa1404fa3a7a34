"""Each primitive as a line of NumPy."""

from __future__ import annotations

from vitrify import ops
from vitrify.backends.source.literals import Literals, Unwritable
from vitrify.ir import Node, ScalarType
from vitrify.ops.views import index_key

# `rest` and `later` are the operands after the first and after the second. Others are attributes.
_FORMS = {
    "where": "numpy.where({all})",
    "complex": "numpy.stack(numpy.broadcast_arrays({all}), -1)"
    ".view(numpy.result_type({0}, 1j))[..., 0][()]",
    **{"real": "numpy.array(numpy.real({0}))", "imag": "numpy.array(numpy.imag({0}))"},
    **{"cast": "numpy.asarray({0}).astype({dtype})", "has_flag": "getattr({0}.flags, {flag})"},
    **{"transpose": "{0}.transpose({axes})", "reshape": "{0}.reshape(({rest}))"},
    **{"contiguous": "numpy.asarray({0}, order='C')", "diagonal": "{0}.diagonal(0, -2, -1)"},
    **{"broadcast_to": "numpy.broadcast_to({0}, ({rest}))", "complex_part": "getattr({0}, {part})"},
    **{"empty": "numpy.empty(({all}), {dtype})", "full": "numpy.full(({rest}), {0})"},
    **{"empty_like": "numpy.empty_like({0}, {dtype})", "iota": "numpy.arange({0})"},
    **{"full_like": "numpy.full_like({0}, {1}, numpy.asarray({1}).dtype)", "literal": "{contents}"},
    **{"pack": "numpy.array(({all}))", "copy": "{0}.copy({order})", "box": "{0}"},
    **{"concatenate": "numpy.concatenate(({all}), {axis})", "matmul": "{0} @ {1}"},
    **{"load": "{0}[({rest})]", "gather": "{0}[({rest})]", "compress": "{0}[{1}]"},
    **{"store": "{0}[({later})] = {1}", "assign": "{0}[...] = {1}", "nonzero": "{0}.nonzero()"},
    **{"assign_masked": "{0}[{2}] = {1}", "arg_reduce": "getattr({0}, {kind})({axis})"},
    "reduce": "getattr(numpy, {ufunc}).reduce({0}, {axes}, {0}.dtype, keepdims={keepdims})",
    "accumulate": "getattr(numpy, {ufunc}).accumulate({0}, {axis}, {0}.dtype)",
    **{"list_set": "{0}[{1}] = {2}", "list_pop": "{0}.pop({1})", "cell_get": "{0}[0]"},
    "list_join": "(numpy.stack if {stack} else numpy.concatenate)({0}, {axis})",
    **{"cell_set": "{0}[:] = [{1}]", "quotient": "numpy.divide({0}, {1})"},
    **{
        "erf": "numpy.vectorize(math.erf, [float])({0})",
        "erfc": "numpy.vectorize(math.erfc, [float])({0})",
    },
}


def statement(node: Node, operands: list[str], results: list[str], names: Literals) -> str:
    text = _expression(node, operands, names)
    names.imports.update(module for module in ("numpy", "math") if f"{module}." in text)
    if node.op is ops.NONZERO:
        return f"[{', '.join(results)}] = {text}"
    if not results:
        return text
    kind = node.result.type
    if isinstance(kind, ScalarType) and (kind.python or node.op.name not in ops.UFUNCS):
        text = f"{names.name_of(kind.python_class if kind.python else kind.dtype)}({text})"
    elif node.op.name in ("erf", "erfc"):
        text = f"{text}.astype({operands[0]}.dtype)"
    return f"{results[0]} = {text}"


def _expression(node: Node, operands: list[str], names: Literals) -> str:
    name, attributes = node.op.name, node.attributes
    given = [f"{each}, " for each in operands]
    if name in ops.UFUNCS:
        return f"numpy.{name}({', '.join(operands)})"
    if node.op is ops.INDEX:
        entries = map(_entry, index_key(attributes["pattern"], operands[1:]))
        return f"{operands[0]}[{''.join(f'{each}, ' for each in entries)}...]"
    if node.op is ops.EMPTY_AS:
        rank = len(getattr(node.result.type, "shape", ()))
        return f"numpy.empty(({''.join(given[-rank:])}), {names.name_of(attributes['dtype'])})"
    if node.op is ops.SCATTER:
        target, value, key = *operands[:2], f"({''.join(given[2:])})"
        combine = attributes["combine"]
        return (
            f"numpy.{combine}.at({target}, {key}, {value})"
            if combine
            else f"{target}[{key}] = {value}"
        )
    if name not in _FORMS:
        raise Unwritable(f"the op {name}")
    parts = {"all": "".join(given), "rest": "".join(given[1:]), "later": "".join(given[2:])}
    parts |= {
        key: names.name_of(x) for key, x in attributes.items() if f"{{{key}}}" in _FORMS[name]
    }
    return _FORMS[name].format(*operands, **parts)


def _entry(entry: object) -> str:
    if isinstance(entry, slice):
        return ":".join(part or "" for part in (entry.start, entry.stop, entry.step)).removesuffix(
            ":"
        )
    return str(entry)
