"""A whole program from a seed, as the text of a module.

The module defines `f`, the function under test, and `CALLS`, a list of functions that each make
new arguments for it. If it has other globals in capitals, `reset()` gives them their first values.
"""

import ast
import random
import warnings

import numpy as np

from differential import templates
from differential.arguments import (
    Holder,
    argument_list,
    choose_calls,
    choose_long_call,
    choose_parameters,
    sample,
)
from differential.rehearsal import Rehearsal
from differential.scope import TRIAL_SIZES, Scope, Term, indented
from differential.statements import Statements

HEADER = [
    "import collections, contextlib, heapq, random",
    "import numpy as np",
    "from differential.arguments import sample",
    "from differential.things import Box, Pair, Stop, counted",
]
LONG, SHORT = (20, 60), (2, 6)  # statements
GLOBALS = {"COUNTER": "1", "TABLE": "np.arange(5.0)"}
_REHEARSED_CALLS, _TRIES = 2, 20


def generate(seed, statements=LONG, exportable=False):
    """The limits are rough: blocks are never empty, and setting up containers is not counted.

    An odd seed mixes number types across paths, so a fault that no even seed shows lies there.
    An `exportable` program leaves out most of what an ONNX model cannot do.
    """
    rng = random.Random(seed)
    parameters = choose_parameters(rng, exportable)
    argument_lists = choose_calls(rng, parameters, exportable)
    with warnings.catch_warnings(action="ignore"):
        writer = Statements(rng, rng.randint(*statements), seed % 2 == 1, exportable)
        definitions = _definitions(writer, parameters, argument_lists[:_REHEARSED_CALLS])
    if rng.random() < 0.3:
        argument_lists.append(choose_long_call(rng, parameters, writer.makes_matrices))
    calls = [f"    lambda: {arguments}," for arguments in argument_lists]
    return tidy(ast.parse("\n".join([*HEADER, *definitions, "CALLS = [", *calls, "]"])))


def tidy(tree):
    """Source with no spare parentheses, and one line for each call."""
    return ast.unparse(tree).replace("lambda: (", "\n    lambda: (") + "\n"


def _evaluate(text):
    return eval(text, {"np": np, "sample": sample})


def _definitions(writer, parameters, rehearsed):
    rng = writer.rng
    holders = [each for each in parameters if isinstance(each, Holder)]
    names, parameters = [each.name for each in parameters], parameters[: -len(holders) or None]
    trials = [_evaluate(argument_list(rng, parameters, *sizes)) for sizes in TRIAL_SIZES]
    terms = [Term(p.name, samples) for p, samples in zip(parameters, zip(*trials))]
    scope = Scope(result=rng.choice(terms))
    body = _declare_globals(writer, scope) if writer.chance(0.3) and not writer.exportable else []
    for term in terms:
        scope.declare(term)
        scope.observed.append(term.text)
    scope.containers += [(h.kind, Term.constant(h.item).named(h.name)) for h in holders]
    rehearsal = Rehearsal(
        [*HEADER, *writer.module_lines, *["reset()"] * bool(body)], names, rehearsed
    )
    starts = (writer.new_list, writer.new_optional, writer.new_total, writer.new_record)
    pending = [start for start in starts if writer.chance(0.15)]
    pending += [writer.mix_in_a_loop] * (writer.mixes_types and writer.chance(0.5))
    while pending or writer.budget > 0:
        write = pending.pop(0) if pending else writer.statement
        lines, scope = _survivable(write, writer, scope, rehearsal)
        body += lines
    body.append(_final_return(writer, scope))
    return [*writer.module_lines, f"def f({', '.join(names)}):", *indented(body)]


def _declare_globals(writer, scope):
    values = GLOBALS | {name: kind.starts for name, kind in templates.OUTSIDE.items()}
    assignments = [f"{name} = {value}" for name, value in values.items()]
    writer.module_lines += [
        "def reset():",
        *indented([f"global {', '.join(values)}", *assignments]),
    ]
    for name, value in GLOBALS.items():
        scope.declare(Term(name, tuple(_evaluate(value) for _ in TRIAL_SIZES)))
    writer.outside += [(k, Term.constant(0.5).named(name)) for name, k in templates.OUTSIDE.items()]
    return [f"global {', '.join(GLOBALS)}"]


def _survivable(write, writer, scope, rehearsal):
    """Lines that the rehearsed calls get past, with the scope after them. The last may end them."""
    budget, known = writer.budget, len(writer.module_lines)
    for _ in range(_TRIES):
        lines = write(after := scope.nested(depth=scope.depth)) or []
        is_last = writer.budget <= 0 < budget
        if is_last or rehearsal.goes_on_after(writer.module_lines[known:], lines):
            return lines, after
        writer.budget, writer.module_lines[known:] = budget, []
    writer.budget -= 1
    return [], scope


def _final_return(writer, scope):
    """Most variables are shown. The others are left for fusion and dead-code removal."""
    shown = [name for name in scope.observed if writer.chance(0.75)]
    entries = {"exact": f"[{', '.join(shown)}]"}
    if writer.chance(0.15) and (term := writer.from_table(templates.ROUNDED, scope, 1)):
        entries["rounded"] = term.text
    display = ", ".join(f"{key!r}: {text}" for key, text in entries.items())
    return f"return ({writer.like(scope.result, scope).text}), {{{display}}}"
