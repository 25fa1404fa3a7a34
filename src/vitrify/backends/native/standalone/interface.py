"""What a C caller sees of a program: its parameters, its state, and the header that says so."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from vitrify.analysis.aliasing import Memory
from vitrify.analysis.uses import Uses
from vitrify.backends.native.standalone.preparation import refuse
from vitrify.ir import ArrayType, DType, Graph, NumericType, ScalarType
from vitrify.signature.ports import Ports

MOST_AXES = 8
ARRAY_BYTES = 8 + 8 * MOST_AXES  # of a `vitrify_array`, and of each field of the state
_WORDS = """
    auto bool break case catch char class complex const continue default delete do double else enum
    explicit export extern false float for friend goto if inline int long mutable namespace new not
    operator private protected public register restrict return short signed sizeof state static
    struct switch template this throw true try typedef typename union unsigned using virtual void
    volatile while and or xor main errno linux unix
"""
_RESERVED = frozenset(_WORDS.split())


def is_c_name(name: str) -> bool:
    return bool(re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name)) and name not in _RESERVED


class Parameter(NamedTuple):
    name: str
    type: NumericType
    position: int  # among the program's inputs or results
    shape: Sequence[int | str | None] = ()
    is_written: bool = False


class Kept(NamedTuple):
    """A field of the state. With no `result`, it is an array that is written in place."""

    position: int
    type: NumericType
    first: Any
    result: int | None


class Interface:
    def __init__(self, graph: Graph, ports: Ports) -> None:
        memory, uses = Memory(graph, separate_inputs=True), Uses(graph.body)
        results = graph.body.results or []
        count = len(results) - len(ports.states)
        finals = {state.position: at for at, state in enumerate(ports.states, count)}
        self.arguments: list[Parameter] = []
        self.kept: list[Kept] = []
        self.constants: dict[int, Any] = {}
        self._names: set[str] = set()
        for at, (value, port) in enumerate(zip(graph.body.parameters, ports.inputs, strict=True)):
            kind = value.type
            if not isinstance(kind, ScalarType | ArrayType):
                continue
            is_written = isinstance(kind, ArrayType) and memory.is_stored_to(value)
            if port.is_argument:
                name = self._free(port.name, "argument")
                self.arguments.append(Parameter(name, kind, at, port.shape, is_written))
            elif is_written or at in finals:
                self.kept.append(Kept(at, kind, port.captured, finals.get(at)))
            elif uses.count(value):
                self.constants[at] = port.captured
        self.results = [
            Parameter(
                self._free("result" if count == 1 else f"result{at}", "result"),
                kind,
                at,
                kind.shape,
            )
            for at, kind in enumerate(each.type for each in results[:count])
            if isinstance(kind, ScalarType | ArrayType)
        ]
        for kind in (each.type for each in self.arguments + self.results):
            if isinstance(kind, ScalarType) and kind.dtype.kind == "c":
                reason = "The C interface has no type for a complex argument or result."
                refuse(reason, "Put it in an array.", ports.defined_at)
        shapes = (
            x.type.shape for group in (self.arguments, self.results, self.kept) for x in group
        )
        if any(len(shape) > MOST_AXES for shape in shapes):
            reason = f"An array of the C interface has at most {MOST_AXES} axes."
            refuse(reason, "Merge some with reshape().", ports.defined_at)

    def _free(self, label: str, otherwise: str) -> str:
        name = re.sub("[^A-Za-z0-9]+", "_", label).strip("_")
        name = name if is_c_name(name) else otherwise
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name


def _c_type(dtype: DType) -> str:
    floats = {"f": "float", "d": "double", "F": "float _Complex", "D": "double _Complex"}
    return "bool" if dtype.kind == "b" else floats.get(dtype.char, f"{dtype.name}_t")


def _declared(each: Parameter, is_result: bool) -> str:
    if isinstance(each.type, ArrayType):
        return f"{'const ' * (not is_result)}vitrify_array *{each.name}"
    return f"{_c_type(each.type.dtype)} {'*' * is_result}{each.name}"


def _described(each: Parameter, role: str) -> str:
    sizes = "".join(
        f"[{re.sub('[^A-Za-z0-9_]', '_', str(n)) if n is not None else '?'}]" for n in each.shape
    )
    return f" *   {each.name}: {_c_type(each.type.dtype)}{sizes}, {role}\n"


def header(name: str, interface: Interface, uses_blas: bool) -> str:
    arguments, results, has_state = interface.arguments, interface.results, bool(interface.kept)
    listed = [f"{name}_state *state"] * has_state
    listed += [*(_declared(x, False) for x in arguments), *(_declared(x, True) for x in results)]
    rows = [_described(x, "read and written" if x.is_written else "read") for x in arguments]
    rows += [
        _described(x, "a result; free() its data" if isinstance(x.type, ArrayType) else "a result")
        for x in results
    ]
    libraries = " and a CBLAS, such as -lopenblas" * uses_blas
    state = f"""\
/* What the routine keeps from call to call. One thread at a time may use it. */
typedef struct {name}_state {name}_state;

/* A state with the values at the time of export, or NULL if memory has run out. */
{name}_state *{name}_new(void);
void {name}_free({name}_state *state);

"""
    return f"""\
/* Made by vitrify. Link {name}.o with -lm -lpthread{libraries}. */
#ifndef VITRIFY_{name}_H
#define VITRIFY_{name}_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

#ifndef VITRIFY_ARRAY
#define VITRIFY_ARRAY
/* Elements in C order. Only the first sizes count, one for each axis. */
typedef struct {{ void *data; int64_t shape[{MOST_AXES}]; }} vitrify_array;
#endif

{state * has_state}/* Returns 0, or a code for {name}_error, and then sets no result.
 * Threads may call it at once{", each with its own state" * has_state}.
 *
{"".join(rows)} */
int {name}({", ".join(listed) or "void"});

/* What a code means. The text is static. */
const char *{name}_error(int code);

#ifdef __cplusplus
}}
#endif
#endif
"""
