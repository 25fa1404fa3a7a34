"""Runs each statement as it is written, so that a long program's calls reach its end."""

import ast
import copy

from differential.audit import Audit, watched


class Rehearsal:
    """The function's variables are globals here, of one namespace for each of a few calls."""

    def __init__(self, header, names, argument_lists):
        self.accepted = [compile("\n".join(header), "<header>", "exec")]
        self.arguments = [
            compile(f"{', '.join(names)}, = {text}", "<arguments>", "exec")
            for text in argument_lists
        ]
        self.audits = [Audit() for _ in argument_lists]
        self._replay()

    def goes_on_after(self, module_lines, lines):
        """Whether each call gets past these, with nothing rounded. If not, they are forgotten."""
        code, before = _compiled(module_lines, lines), copy.deepcopy(self.audits)
        for found, namespace in zip(self.audits, self.namespaces):
            namespace["_audit"] = found
            is_through = found.run(lambda: exec(code, namespace) or namespace["_step"]()) is ...
            if not is_through or found.reason_to_skip or found.epsilon:
                self.audits = before
                self._replay()
                return False
        self.accepted.append(code)
        return True

    def _replay(self):
        self.namespaces = []
        for arguments in self.arguments:
            namespace = {"_audit": (unwatched := Audit(is_watching=False))}
            exec(self.accepted[0], namespace)
            exec(arguments, namespace)
            for code in self.accepted[1:]:
                exec(code, namespace)
                unwatched.run(namespace["_step"])
            self.namespaces.append(namespace)


def _compiled(module_lines, lines):
    """A module whose `_step` runs the lines, and gives `...` unless they leave the function."""
    lines = [line.replace("nonlocal ", "global ") for line in lines]
    body = [f"    {line}" for line in (*lines, "return ...")]
    tree = ast.parse("\n".join([*module_lines, "def _step():", *body]))
    step = tree.body[-1]
    bound = {
        node.id
        for node in ast.walk(step)
        if type(getattr(node, "ctx", None)) is ast.Store and isinstance(node, ast.Name)
    }
    bound |= {node.name for node in ast.walk(step) if isinstance(node, ast.FunctionDef)}
    step.body.insert(0, ast.Global(sorted(bound)))
    return watched(tree)
