"""A whole program from a seed, as the text of a module.

The module defines `f`, the function under test, and `CALLS`, a list of functions that each make
new arguments for it. If it has other globals in capitals, `reset()` gives them their first values.
"""

import ast
import random
import warnings

import numpy as np

from differential import templates
from differential.arguments import argument_list, choose_calls, choose_parameters, sample
from differential.scope import TRIAL_SIZES, Scope, Term
from differential.statements import Statements, indented

HEADER = ["import numpy as np", "from differential.arguments import sample"]
STATEMENT_COUNTS = (1, 2, 2, 3, 3, 3, 4, 4, 4, 5, 5, 6, 7, 9, 14)
GLOBALS = {"COUNTER": "1", "TABLE": "np.arange(5.0)"}


def generate(seed, most_statements=STATEMENT_COUNTS[-1], fewest_statements=1, exportable=False):
    """The limits are rough: blocks are never empty, and setting up containers is not counted.

    An odd seed mixes number types across paths, so a fault that no even seed shows lies there.
    An `exportable` program leaves out most of what an ONNX model cannot do.
    """
    rng = random.Random(seed)
    parameters = choose_parameters(rng, exportable)
    with warnings.catch_warnings(action="ignore"):
        counts = [count for count in STATEMENT_COUNTS if count >= fewest_statements]
        budget = min(rng.choice(counts or [fewest_statements]), most_statements)
        writer = Statements(rng, budget, mixes_types=seed % 2 == 1, exportable=exportable)
        definitions = _definitions(writer, parameters)
    argument_lists = choose_calls(rng, parameters, exportable, writer.makes_matrices)
    calls = [f"    lambda: {arguments}," for arguments in argument_lists]
    return tidy(ast.parse("\n".join([*HEADER, *definitions, "CALLS = [", *calls, "]"])))


def tidy(tree):
    """Source with no spare parentheses, and one line for each call."""
    return ast.unparse(tree).replace("lambda: (", "\n    lambda: (") + "\n"


def _evaluate(text):
    return eval(text, {"np": np, "sample": sample})


def _definitions(writer, parameters):
    rng = writer.rng
    trials = [_evaluate(argument_list(rng, parameters, *sizes)) for sizes in TRIAL_SIZES]
    terms = [Term(p.name, samples) for p, samples in zip(parameters, zip(*trials))]
    scope = Scope(result=rng.choice(terms))
    body = []
    if writer.chance(0.1) and not writer.exportable:
        body.append(f"global {', '.join(GLOBALS)}")
        assignments = [f"{name} = {value}" for name, value in GLOBALS.items()]
        writer.module_lines += ["def reset():", *indented([*body, *assignments])]
        for name, value in GLOBALS.items():
            scope.declare(Term(name, tuple(_evaluate(value) for _ in TRIAL_SIZES)))
    for term in terms:
        scope.declare(term)
        scope.observed.append(term.text)
    for start in (writer.new_list, writer.new_optional, writer.new_total, writer.new_record):
        if writer.chance(0.12):
            body += start(scope) or []
    if writer.mixes_types and writer.chance(0.5):
        body += writer.mix_in_a_loop(scope)
    while writer.budget > 0:
        body += writer.statement(scope)
    body.append(_final_return(writer, scope))
    signature = f"def f({', '.join(term.text for term in terms)}):"
    return [*writer.module_lines, signature, *indented(body)]


def _final_return(writer, scope):
    """Most variables are shown. The others are left for fusion and dead-code removal."""
    shown = [name for name in scope.observed if writer.chance(0.75)]
    entries = {"exact": f"[{', '.join(shown)}]"}
    if writer.chance(0.15) and (term := writer.from_table(templates.ROUNDED, scope, 1)):
        entries["rounded"] = term.text
    display = ", ".join(f"{key!r}: {text}" for key, text in entries.items())
    return f"return ({writer.like(scope.result, scope).text}), {{{display}}}"
