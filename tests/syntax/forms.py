"""The two flat forms of a source text, compiled, and the shape that staging relies on."""

import ast

import vitrify
from vitrify.syntax import scopes
from vitrify.syntax.flatten import STAGING_BUILTINS, STAGING_BUILTINS_NAME, flatten_for_staging
from vitrify.syntax.flatten.shapes import is_branching, unstarred
from vitrify.syntax.trees import recompiling

GONE = ast.NamedExpr | ast.Assert | ast.Match | scopes.Comprehension


def for_people(source):
    with recompiling():
        return compile(vitrify.flatten(source), "<flat>", "exec")


def for_staging(source):
    with recompiling():
        module = ast.parse(source)
    for index, node in enumerate(module.body):
        if isinstance(node, ast.FunctionDef):
            flat = flatten_for_staging(node)
            assert_ready_for_staging(flat)
            module.body[index] = flat.function
    with recompiling():
        return compile(module, "<flat>", "exec")


BOTH_FORMS = [for_people, for_staging]


def function_in(code):
    space = {"__name__": __name__, STAGING_BUILTINS_NAME: STAGING_BUILTINS}
    exec(code, space)
    return space["f"]


def assert_ready_for_staging(flat):
    atom = ast.Name | ast.Constant
    for function in [flat.function, *flat.synthetic]:
        for node in scopes.own_nodes(function.body):
            assert not isinstance(node, GONE) and not is_branching(node)
            assert not getattr(node, "decorator_list", None)
            match node:
                case ast.If(test) | ast.While(test) | ast.Return(ast.expr() as test):
                    assert isinstance(test, atom)
                case ast.For(target, source) | ast.With([ast.withitem(source, target)]):
                    assert isinstance(target, ast.Name | None) and isinstance(source, atom)
                case ast.With():
                    raise AssertionError("more than one item")
                case ast.Assign(targets):
                    assert len(targets) == 1
                    items = getattr(targets[0], "elts", [])
                    assert all(isinstance(unstarred(item), ast.Name) for item in items)
                case ast.Call(callee, arguments):
                    assert all(isinstance(unstarred(part), atom) for part in [callee, *arguments])
